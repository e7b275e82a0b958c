"""A remedy's queue settings as the lines of a `queues.yaml`, and what else they would need."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from preemption_planner.models.amounts import CPU, spell
from preemption_planner.models.edits import Edit
from preemption_planner.models.entries import Queue
from preemption_planner.models.index.queue_tree import QueueTree
from preemption_planner.models.policy.consistency import contradictions
from preemption_planner.models.snapshot import lineage

_PROPERTIES = {"preemption": "preemption.policy", "priority_policy": "priority.policy"}


def queues_yaml(after: QueueTree, edits: Sequence[Edit]) -> str | None:
    """Only what changes, nested as in a partition. A changed block is shown whole."""
    partition: dict[str, Any] = {}
    for edit in edits:
        if edit.path == ["preemption_enabled"]:
            partition["preemption"] = {"enabled": True}
        elif edit.section == "queues" and edit.path[0] != "user_sharing":
            _write(_entry(partition, edit.names[0]), after[edit.names[0]], edit)
    return yaml.safe_dump(partition, sort_keys=False) if partition else None


def _entry(partition: dict[str, Any], path: str) -> dict[str, Any]:
    entry = partition
    for name in path.split("."):
        siblings = entry.setdefault("queues", [])
        if not any(sibling["name"] == name for sibling in siblings):
            siblings.append({"name": name})
        entry = next(sibling for sibling in siblings if sibling["name"] == name)
    return entry


def _resources(amounts: Mapping[str, int]) -> dict[str, int | str]:
    return {"vcore" if kind == CPU else kind: spell(kind, amount) for kind, amount in amounts.items()}


def _write(entry: dict[str, Any], queue: Queue, edit: Edit) -> None:
    field = str(edit.path[0])
    if field in _PROPERTIES:
        entry.setdefault("properties", {})[_PROPERTIES[field]] = edit.value
    elif field == "limits":
        limit = queue.limits[int(edit.path[1])]
        owners = {key: list(names) for key in ("users", "groups") if (names := getattr(limit, key))}
        written = owners | {"maxresources": _resources(limit.max)}
        if written not in entry.setdefault("limits", []):
            entry["limits"].append(written)
    else:
        entry.setdefault("resources", {})[field] = _resources(getattr(queue, field))


def caveats(before: QueueTree, after: QueueTree, edits: Sequence[Edit]) -> list[str]:
    changed = [edit for edit in edits if edit.section == "queues"]
    notes = [
        f"`{edit.path[0]}` of {edit.names[0]} comes from its namespace's annotations; change it there"
        for edit in changed
        if edit.path[0] in before[edit.names[0]].from_namespace
    ]
    for path in dict.fromkeys(above for edit in changed for above in lineage(edit.names[0])):
        if not any(_contradictions(before, path)):
            notes += (
                f"YuniKorn will refuse this until {path} is changed to match: {fault}"
                for fault in _contradictions(after, path)
            )
    return list(dict.fromkeys(notes))


def _contradictions(tree: QueueTree, path: str) -> Iterator[str]:
    return contradictions(tree[path], (tree[child] for child in tree.children[path]), tree.chain(path)[1:])
