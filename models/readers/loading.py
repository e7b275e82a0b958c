"""From a path, a URL or a mapping to a snapshot."""

from collections.abc import Mapping
from typing import Any

from preemption_planner.models.ledger import ledger_of
from preemption_planner.models.readers.documents import Location, collector_paused, name_of, read_document
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.models.validation import validate


def load(source: Location | Mapping[str, Any] | Snapshot, **options: object) -> Snapshot:
    with collector_paused():
        if isinstance(source, Mapping | Snapshot):
            snapshot = source if isinstance(source, Snapshot) else validate(Snapshot, source)
        else:
            snapshot = validate(Snapshot, read_document(source), name_of(source))
        ledger_of(snapshot)
    return snapshot
