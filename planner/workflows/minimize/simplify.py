"""Ways to make a small snapshot easier to read: fewer resource types, fewer fields, rounder times."""

from collections.abc import Iterator
from typing import TypeVar

from pydantic import BaseModel

from preemption_planner.models.amounts import Amounts
from preemption_planner.models.entries import Pod
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.workflows.minimize.cuts import Changes

M = TypeVar("M", bound=BaseModel)
SECTIONS = ("queues", "nodes", "allocations", "asks")
# People know a pod by its name, and without its time it would tie with the others.
_KEPT = ("name", "created")
_STEP = 100


def plainer(snapshot: Snapshot) -> Iterator[Changes]:
    """Every change yields something simpler, so applying them over and over comes to an end."""
    entries = [entry for section in SECTIONS for entry in getattr(snapshot, section)]
    for kind in sorted(
        {kind for entry in entries for _, value in entry if isinstance(value, Amounts) for kind in value}
    ):
        yield {section: [_without_type(e, kind) for e in getattr(snapshot, section)] for section in SECTIONS}
    idle_switch = [] if any(queue.max for queue in snapshot.queues) else ["quota_preemption_enabled"]
    for field in ("warnings", "preemption_enabled", *idle_switch):
        if getattr(snapshot, field) != Snapshot.model_fields[field].default:
            yield {field: Snapshot.model_fields[field].default}
    for section in SECTIONS:
        yield from _with_defaults(snapshot, section)
    yield from _with_round_times(snapshot)


def _without_type(entry: M, kind: str) -> M:
    amounts = {name: value for name, value in entry if isinstance(value, Amounts) and kind in value}
    return entry.model_copy(
        update={
            name: Amounts((k, v) for k, v in value.items() if k != kind) for name, value in amounts.items()
        }
    )


def _stated(entry: BaseModel) -> dict[str, object]:
    """The default of each optional field that has another value."""
    fields = type(entry).model_fields
    defaults = {name: field.default for name, field in fields.items() if not field.is_required()}
    return {
        name: default
        for name, default in defaults.items()
        if name not in _KEPT and getattr(entry, name) != default
    }


def _with_defaults(snapshot: Snapshot, section: str) -> Iterator[Changes]:
    """One field of all entries first, as a priority often matters only against the others'."""
    entries: tuple[BaseModel, ...] = getattr(snapshot, section)
    stated = [_stated(entry) for entry in entries]
    for name, default in {name: default for fields in stated for name, default in fields.items()}.items():
        yield {section: [entry.model_copy(update={name: default}) for entry in entries]}
        holders = [number for number, fields in enumerate(stated) if name in fields]
        for number in holders if len(holders) > 1 else ():
            plain = entries[number].model_copy(update={name: default})
            yield {section: [*entries[:number], plain, *entries[number + 1 :]]}


def _with_round_times(snapshot: Snapshot) -> Iterator[Changes]:
    """The same order in steps of 100 s. If the ages themselves matter, they stay."""
    pods: list[Pod] = [*snapshot.allocations, *snapshot.asks]
    rounded = {time: _STEP * rank for rank, time in enumerate(sorted({pod.created for pod in pods}), 1)}
    if any(time != new for time, new in rounded.items()) and not any(
        a.checkpointed for a in snapshot.allocations
    ):
        yield {"now": _STEP * (len(rounded) + 1)} | {
            section: [
                pod.model_copy(update={"created": rounded[pod.created]}) for pod in getattr(snapshot, section)
            ]
            for section in ("allocations", "asks")
        }
