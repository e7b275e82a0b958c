"""What a set of victims costs, under each objective."""

import copy
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Self

import numpy as np

from preemption_planner.models.amounts import Amounts
from preemption_planner.models.entries import Allocation
from preemption_planner.models.index.allocations import AllocationTable
from preemption_planner.models.index.arrays import Floats
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.nodes import NodeIndex
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.plan import Cost, Objective
from preemption_planner.rules.floors import budget_overrun

# Compared from the left. A bound has floats where a plan's key has exact numbers.
Key = tuple[float | Fraction, ...]

# Levels are named after the fields of `Cost`.
FLAGS = {"opt_out": "opt_out", "originators": "originator", "won_by_preemption": "won_by_preemption"}
DISPLACED = "displaced"
OWN_LEVEL = {"lost-work": "lost_work", "priority": "top_priority"} | {
    n: n for n in ("apps", "resources", DISPLACED)
}
FRACTIONAL = ("lost_work", "resources")
NO_PRIORITY = -(2**31) - 1


@cached(65536)
def dominant_share(nodes: NodeIndex, size: Amounts) -> Fraction:
    shares = (Fraction(n, nodes.capacity[kind]) for kind, n in size.items() if kind in nodes.capacity)
    return max(shares, default=Fraction(0))


def rough_share(state: ClusterState, size: Amounts) -> float:
    """The dominant share for reports: many times quicker, and too coarse to compare plans by."""
    return max((n / state.capacity[kind] for kind, n in size.items() if kind in state.capacity), default=0)


def seconds_lost(now: float, victim: Allocation) -> int:
    return max(0, round(now - victim.working_since))


def padded(levels: Sequence[str], leading: Sequence[float]) -> Key:
    """A bound on the leading levels, as a bound on them all."""
    return (*leading, *(NO_PRIORITY if level == "top_priority" else 0 for level in levels[len(leading) :]))


class CostFunction:
    """The levels of an objective, and what victims cost on each.

    With no objective every plan costs the same, and a search stops at the first. `displaced` depends on the
    whole plan, so here it is only a lower bound: the victims that are `stuck` whatever else happens.
    """

    def __init__(
        self, state: ClusterState, objective: Objective | None, *, soft_budgets: bool = False
    ) -> None:
        self.state = state
        self.stuck: Floats | None = None
        budgeted = ["over_budget"] if soft_budgets and state.source.budgets else []
        own = [OWN_LEVEL[objective]] if objective in OWN_LEVEL else []
        self.levels: tuple[str, ...] = (*budgeted, *FLAGS, *own, "victims") if objective else ()
        # The sum of priorities makes a user's lower-priority pods go first below the top one, too.
        self.ties: tuple[str, ...] = (
            ("top_priority", "priorities", "age") if state.tree.has_sharing else ("top_priority", "age")
        )

    def figure(self, level: str, rows: Sequence[int]) -> float | Fraction:
        """One level, exactly. Only `age`, which is lost work as a tie-break, is a float."""
        state = self.state
        match level:
            case "victims":
                return len(rows)
            case "over_budget":
                return budget_overrun(state, rows)
            case "top_priority":
                return max((state.table.rows[row].priority for row in rows), default=NO_PRIORITY)
            case "apps":
                return len({state.table.rows[row].app for row in rows})
            case "lost_work" | "resources":
                weights: dict[Amounts, int] = {}
                for victim in (state.table.rows[row] for row in rows):
                    weight = seconds_lost(state.now, victim) if level == "lost_work" else 1
                    weights[victim.resources] = weights.get(victim.resources, 0) + weight
                return sum(
                    (dominant_share(state.node_index, size) * n for size, n in weights.items()), Fraction(0)
                )
        column = self.column(level)
        value = column[rows[0]].item() if len(rows) == 1 else math.fsum(column[list(rows)].tolist())
        return value if level == "age" else round(value)

    def only(self, *levels: str) -> Self:
        """These levels alone count, and the others break ties."""
        twin = copy.copy(self)
        twin.levels, twin.ties = levels, (*(name for name in self.levels if name not in levels), *self.ties)
        return twin

    def key(self, rows: Sequence[int]) -> Key:
        return tuple(self.figure(level, rows) for level in self.levels)

    def with_displaced(self, key: Key, count: int) -> Key:
        return tuple(count if level == DISPLACED else n for level, n in zip(self.levels, key, strict=True))

    def tie_key(self, rows: Sequence[int]) -> Key:
        return tuple(self.figure(level, rows) for level in self.ties)

    def column(self, level: str) -> Floats:
        """Every allocation's own figure, as floats, for bounds and rankings."""
        if level == DISPLACED and self.stuck is not None:
            return self.stuck
        return _column(self.state.table, self.state.node_index, self.state.now, level)

    def as_bound(self, key: Key) -> Cost:
        """A lower bound, in the fields of a cost. Zero is a true bound where none is known."""
        figures: dict[str, float | None] = {}
        for level, value in zip(self.levels, key, strict=True):
            if level == "top_priority":
                figures[level] = int(value) if NO_PRIORITY < value < math.inf else None
            else:
                figures[level] = (
                    0 if value == math.inf else float(value) if level in FRACTIONAL else int(value)
                )
        return Cost.model_validate(figures)


@cached(16)
def _column(table: AllocationTable, nodes: NodeIndex, now: float, level: str) -> Floats:
    match level:
        case "victims" | "over_budget":
            return np.full(len(table), float(level == "victims"))
        case "top_priority":
            return table.priority.astype(np.float64)
        case "priorities":
            return np.unique(table.priority, return_inverse=True)[1].astype(np.float64)
        case "apps":
            return table.apps[1].astype(np.float64)
        case "lost_work" | "age":
            return table.dominant_shares(nodes) * np.maximum(0, np.round(now - table.working_since))
        case "resources":
            return table.dominant_shares(nodes)
        case "displaced":
            return np.array([not pod.restarts for pod in table.rows], np.float64)
    flags: Floats = getattr(table, FLAGS[level]).astype(np.float64)
    return flags


class PricedCost(CostFunction):
    """`lost_work` is the sum of the caller's own price for each allocation, in whole units."""

    def __init__(self, state: ClusterState, prices: Floats, *, soft_budgets: bool = False) -> None:
        super().__init__(state, "lost-work", soft_budgets=soft_budgets)
        self._prices = np.round(prices)

    def figure(self, level: str, rows: Sequence[int]) -> float | Fraction:
        return (
            sum(map(int, self._prices[list(rows)])) if level == "lost_work" else super().figure(level, rows)
        )

    def column(self, level: str) -> Floats:
        return self._prices if level == "lost_work" else super().column(level)


def work_done(state: ClusterState, kind: str) -> Floats:
    """Every allocation's amount of one type, times the seconds that it would lose."""
    seconds: Floats = np.maximum(0, np.round(state.now - state.table.working_since))
    return seconds * state.table.size(kind)
