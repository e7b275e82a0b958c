"""From YuniKorn's settings of one queue to ours. A state dump and a `queues.yaml` share these."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from preemption_planner.models.amounts import NOTHING, Amounts
from preemption_planner.models.entries import Limit
from preemption_planner.models.errors import InputError, quoted, suggestion
from preemption_planner.models.index.queue_tree import DEFAULT_DELAY
from preemption_planner.models.readers.queues.application_limits import OwnerLimit
from preemption_planner.models.readers.queues.config import MISNAMED_CPU, LimitConfig
from preemption_planner.models.readers.text.notes import Notes
from preemption_planner.models.snapshot import lineage
from preemption_planner.models.times import parse_duration

DEFAULT_PARTITION = "default"
RECOVERY_QUEUE = "root.@recovery@"
_MISNAMED = "YuniKorn calls cores vcore, so `cpu` guarantees and limits nothing in"
_FIELDS = {
    "preemption.policy": "preemption",
    "preemption.delay": "preemption_delay",
    "priority.policy": "priority_policy",
    "priority.offset": "priority_offset",
}
_DEFAULTS = {
    "preemption": "default",
    "preemption_delay": DEFAULT_DELAY,
    "priority_policy": "default",
    "priority_offset": 0,
}


def choose_partition(names: Collection[str], wanted: str | None, notes: Notes) -> str:
    """`names` are in lower case."""
    chosen = wanted.lower() if wanted else next(iter(names)) if len(names) == 1 else DEFAULT_PARTITION
    if chosen not in names:
        known = ", ".join(map(quoted, sorted(names)[:10])) or "none"
        raise InputError(
            f"there is no partition {quoted(wanted or chosen)}; choose with --partition from: {known}"
        )
    if not wanted and len(names) > 1:
        notes.add("only the default partition was read; --partition selects another", *set(names) - {chosen})
    return chosen


def ceiling(amounts: Amounts, path: str, notes: Notes) -> Amounts:
    if MISNAMED_CPU not in amounts:
        return amounts
    notes.add(_MISNAMED, path)
    return Amounts((kind, amount) for kind, amount in amounts.items() if kind != MISNAMED_CPU)


def guarantee(amounts: Amounts, path: str, notes: Notes) -> Amounts:
    # The misnamed type stays: a guarantee that names no wanted type shields its queue.
    if MISNAMED_CPU in amounts:
        notes.add(_MISNAMED, path)
    return amounts if any(amounts.values()) else NOTHING


def owner_limits(configs: Iterable[LimitConfig], path: str, notes: Notes) -> tuple[Limit, ...]:
    return tuple(
        Limit(users=c.users, groups=c.groups, max=ceiling(c.maxresources, path, notes)) for c in configs
    )


def application_limits(configs: Iterable[LimitConfig]) -> list[OwnerLimit]:
    return [OwnerLimit(c.users, c.groups, c.maxapplications) for c in configs]


def policies(properties: Mapping[str, str], path: str, notes: Notes) -> dict[str, Any]:
    """The queue fields that the properties set. As in YuniKorn, a bad value gives way to the default."""
    fields: dict[str, Any] = {}
    for key, text in properties.items():
        if key not in _FIELDS:
            hint = "" if key.startswith(("application.", "quota.")) else suggestion(key, _FIELDS)
            if hint:
                notes.add(f"YuniKorn ignores the property {quoted(key)} ({hint[2:]}) of", path)
            continue
        field = _FIELDS[key]
        fields[field] = _policy(field, text)
        if fields[field] is None:
            fields[field] = _DEFAULTS[field]
            notes.add(f"YuniKorn cannot read {key}: {quoted(text)} and uses {fields[field]} for", path)
    return fields


def _policy(field: str, text: str) -> str | float | None:
    if field == "priority_offset":
        return (
            int(text) if re.fullmatch(r"[+-]?[0-9]{1,10}", text) and -(2**31) <= int(text) < 2**31 else None
        )
    if field == "preemption_delay":
        try:
            # Go needs the unit, and YuniKorn a positive delay.
            return (text[-1:].isalpha() and parse_duration(text.removeprefix("+"))) or None
        except ValueError:
            return None
    choices = ("default", "fence", "disabled") if field == "preemption" else ("default", "fence")
    return word if (word := text.lower() or "default") in choices else None


def homes(occupied: Collection[str], paths: Iterable[str], notes: Notes) -> dict[str, str]:
    """The leaf for the pods of each occupied queue. Those of a parent get a leaf of their own."""
    parents = {above for path in (*paths, *occupied) for above in lineage(path)[1:]}
    for path in parents.intersection(occupied):
        notes.add("these queues have both children and pods; the pods are counted in a child, @pods@", path)
    return {path: f"{path}.@pods@" if path in parents else path for path in occupied}
