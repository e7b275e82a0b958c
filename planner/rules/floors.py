"""How much a queue, a user or a budget may lose."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from preemption_planner.models.columns import LARGEST_TOTAL, Ints, Mask
from preemption_planner.models.ledger import Ledger
from preemption_planner.rules.names import Rule

# The type in which a budget counts; no resource can have this name.
MEMBERS = ""


@dataclass(frozen=True)
class Floor:
    """Holds if what is lost stays within the slack in at least one type. With no slack it never holds."""

    rule: Rule
    name: str
    slack: tuple[tuple[str, int], ...]

    @cached_property
    def amounts(self) -> tuple[int, ...]:
        return tuple(amount for _, amount in self.slack)

    def __hash__(self) -> int:
        # Looked up once for every victim, and a string keeps its hash.
        return hash(self.name)


def floor_of(
    rule: Rule, name: str, usage: Mapping[str, int], least: Mapping[str, int], wanted: Collection[str]
) -> Floor:
    above = ((kind, usage.get(kind, 0) - amount) for kind, amount in least.items() if kind in wanted)
    return Floor(rule, name, tuple((kind, slack) for kind, slack in above if slack > 0))


def guarantee_floors(ledger: Ledger, protected: Iterable[str], wanted: Collection[str]) -> dict[str, Floor]:
    return {
        path: floor_of(Rule.GUARANTEE_FLOOR, path, ledger.usage[path], guarantee, wanted)
        for path in protected
        if (guarantee := ledger.tree[path].guaranteed)
    }


def floors_by_depth(ledger: Ledger, floors: Mapping[str, Floor]) -> list[tuple[Ints, list[Floor]]]:
    """Floors at one depth never overlap. For each depth: each queue's floor by position, or -1."""
    layers: dict[int, tuple[Ints, list[Floor]]] = {}
    for path, floor in floors.items():
        if path.count(".") not in layers:
            layers[path.count(".")] = (np.full(len(ledger.tree.paths), -1), [])
        position, layer = layers[path.count(".")]
        position[ledger.tree.span(path)] = len(layer)
        layer.append(floor)
    return list(layers.values())


def within_floors(ledger: Ledger, floors: Mapping[str, Floor]) -> Mask:
    """The allocations that could go, if they were the only victim, without breaking a floor."""
    allowed = np.ones(len(ledger.columns), np.bool_)
    for position, layer in floors_by_depth(ledger, floors):
        slacks = [dict(floor.slack) for floor in layer]
        passes = (position < 0)[ledger.leaf]
        for kind in {kind for slack in slacks for kind in slack}:
            most = np.array([min(slack.get(kind, -1), LARGEST_TOTAL) for slack in slacks])[position]
            passes |= ledger.columns.size(kind) <= most[ledger.leaf]
        allowed &= passes
    return allowed


class Budgets:
    """The disruption budgets, less what plans already settled in this ledger have spent."""

    def __init__(self, ledger: Ledger) -> None:
        members, self.of_row = ledger.remember("budget members", lambda: _budget_members(ledger))
        self.left = [budget.allowed for budget in ledger.snapshot.budgets]
        self._ledger, self._members = ledger, members
        if members:
            for row in np.flatnonzero(~ledger.live & ~ledger.columns.preempted).tolist():
                for number in self.of_row.get(row, ()):
                    self.left[number] = max(0, self.left[number] - 1)

    def floor(self, number: int) -> Floor:
        return Floor(Rule.BUDGET, self._ledger.snapshot.budgets[number].name, ((MEMBERS, self.left[number]),))

    def unspent(self) -> Mask:
        """The allocations that are in no exhausted budget."""
        allowed = np.ones(len(self._ledger.columns), np.bool_)
        allowed[
            [row for rows, left in zip(self._members, self.left, strict=True) if not left for row in rows]
        ] = False
        return allowed

    def overrun(self, rows: Iterable[int]) -> int:
        taken: dict[int, int] = {}
        for row in rows if self.of_row else ():
            for number in self.of_row.get(row, ()):
                taken[number] = taken.get(number, 0) + 1
        return sum(max(0, count - self.left[number]) for number, count in taken.items())


def _budget_members(ledger: Ledger) -> tuple[list[list[int]], dict[int, list[int]]]:
    row_of = ledger.columns.row_of
    members = [[row_of[key] for key in budget.members if key in row_of] for budget in ledger.snapshot.budgets]
    of_row: dict[int, list[int]] = {}
    for number, rows in enumerate(members):
        for row in rows:
            of_row.setdefault(row, []).append(number)
    return members, of_row
