"""Queue settings that YuniKorn refuses to load, though they do not stop us from answering."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from preemption_planner.models.amounts import describe, lacking, total


class Quotas(Protocol):
    @property
    def guaranteed(self) -> Mapping[str, int]: ...

    @property
    def max(self) -> Mapping[str, int]: ...


def contradictions(own: Quotas, children: Iterable[Quotas], ancestors: Iterable[Quotas]) -> Iterator[str]:
    promised = total(child.guaranteed for child in children)
    bounds = [
        ("the guarantee is above the max", own.guaranteed, own.max),
        ("the children's guarantees add up to more than the guarantee", promised, own.guaranteed),
        ("the children's guarantees add up to more than the max", promised, own.max),
        *(("the max is above an ancestor's", own.max, ancestor.max) for ancestor in ancestors),
    ]
    for fault, amounts, bound in bounds:
        if over := lacking({kind: amounts[kind] for kind in amounts if kind in bound}, bound):
            yield f"{fault} (by {describe(over)})"
