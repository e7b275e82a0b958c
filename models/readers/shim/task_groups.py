"""Task groups among Kubernetes pods: what must start together, and what has its room already."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec

from preemption_planner.models.amounts import Amounts, parse_size
from preemption_planner.models.errors import InputError
from preemption_planner.models.readers.kubernetes.pod_facts import (
    PLACEHOLDERS_PENDING,
    Fields,
    label_set,
    node_rules,
)
from preemption_planner.models.readers.kubernetes.pod_size import ONE_POD, largest
from preemption_planner.models.readers.kubernetes.shapes import YUNIKORN, NodeChoice, Texts
from preemption_planner.models.readers.shim.applications import KubeApplication, is_placeholder, task_group_of
from preemption_planner.models.readers.text.documents import parse_text
from preemption_planner.models.readers.text.notes import Notes
from preemption_planner.models.readers.text.shapes import shaped

_INHERITED = ("app", "queue", "user", "groups", "priority", "created", "may_preempt")


class _TaskGroup(NodeChoice, kw_only=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    min_member: Annotated[int, msgspec.Meta(gt=0)]
    min_resource: Texts
    labels: Texts = msgspec.field(default_factory=dict)


def mark_task_groups(app: KubeApplication, asks: Mapping[str, Fields], notes: Notes) -> list[Fields]:
    """Mark the application's asks, given by id. Returns the placeholders that YuniKorn has yet to create."""
    members: dict[str, list[Fields]] = defaultdict(list)
    held, pending = set(), set()
    for pod, _ in app.pods:
        group, ask = task_group_of(pod.metadata), asks.get(pod.key)
        if is_placeholder(pod.metadata):
            held.add(group)
            if ask:
                ask["gang"] = group
                pending.add(group)
        elif ask:
            members[group].append(ask)
    for group in held:
        for ask in members[group]:
            ask["replaces_placeholder"] = True
            ask["warnings"] += (PLACEHOLDERS_PENDING,) if group in pending else ()
    # Placeholders are made once, before any pod of the application runs.
    if held or len(asks) < len(app.pods):
        return []
    return [
        placeholder
        for group, size in _declared(app, notes)
        for placeholder in _aggregates(group, size, members[group.name], asks[app.first.key], notes)
    ]


def _declared(app: KubeApplication, notes: Notes) -> list[tuple[_TaskGroup, Amounts]]:
    text = app.first.metadata.annotation(YUNIKORN + "task-groups")
    try:
        groups = shaped(parse_text(text, "task-groups"), list[_TaskGroup], "task-groups") if text else []
        return [(group, parse_size(group.min_resource)) for group in {g.name: g for g in groups}.values()]
    except (InputError, ValueError) as error:
        notes.add(
            f"planned without task groups, since the annotation is invalid ({error})",
            app.first.metadata.title,
        )
        return []


def _aggregates(
    group: _TaskGroup, size: Amounts, members: Sequence[Fields], first: Fields, notes: Notes
) -> list[Fields]:
    """Pending members take the place of their own placeholders, so that none is counted twice."""
    notes.add(
        "these task groups have no placeholders yet and are planned at their declared size",
        f"{first['app']}/{group.name}",
    )
    for ask in members[: group.min_member]:
        ask["gang"] = group.name
        ask["resources"] = Amounts(sorted(largest([ask["resources"], size]).items()))
    if len(members) >= group.min_member:
        return []
    placeholder = {field: first[field] for field in _INHERITED if field in first} | node_rules(group)
    return [
        placeholder
        | {
            "id": f"tg-{first['app']}-{group.name}",
            "count": group.min_member - len(members),
            "gang": group.name,
            "resources": Amounts(sorted((size | ONE_POD).items())),
            "labels": label_set(group.labels),
        }
    ]
