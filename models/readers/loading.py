"""From a path, a URL or a mapping to a snapshot."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from preemption_planner.models.ledger import ledger_of
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.models.validation import validate


def load(source: str | Path | Mapping[str, Any]) -> Snapshot:
    document: object = source
    if not isinstance(source, Mapping):
        data = Path(source).read_bytes()
        document = json.loads(data) if data.lstrip().startswith(b"{") else yaml.safe_load(data)
    snapshot = validate(Snapshot, document)
    ledger_of(snapshot)
    return snapshot
