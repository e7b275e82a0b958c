"""What a set of victims costs, under each objective."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from preemption_planner.models.amounts import Amounts
from preemption_planner.models.columns import Floats
from preemption_planner.models.entries import Allocation
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.plan import Cost, Objective
from preemption_planner.rules.floors import Budgets

# Compared from the left. A bound has floats where a plan's key has exact numbers.
Key = tuple[float | Fraction, ...]

# Levels are named after the fields of `Cost`.
FLAGS = {"opt_out": "opt_out", "originators": "originator", "won_by_preemption": "won_by_preemption"}
OWN_LEVEL = {"lost-work": "lost_work", "priority": "top_priority", "apps": "apps", "resources": "resources"}
FRACTIONAL = ("lost_work", "resources")
NO_PRIORITY = -(2**31) - 1


def dominant_share(ledger: Ledger, size: Amounts) -> Fraction:
    shares = (Fraction(n, ledger.capacity[kind]) for kind, n in size.items() if kind in ledger.capacity)
    return ledger.remember(("dominant", size), lambda: max(shares, default=Fraction(0)))


def rough_share(ledger: Ledger, size: Amounts) -> float:
    """The dominant share for reports: many times quicker, and too coarse to compare plans by."""
    return max((n / ledger.capacity[kind] for kind, n in size.items() if kind in ledger.capacity), default=0)


def seconds_lost(ledger: Ledger, victim: Allocation) -> int:
    return max(0, round(ledger.now - victim.working_since))


def padded(levels: Sequence[str], leading: Sequence[float]) -> Key:
    """A bound on the leading levels, as a bound on them all."""
    return (*leading, *(NO_PRIORITY if level == "top_priority" else 0 for level in levels[len(leading) :]))


class Tariff:
    """With no objective every plan costs the same, and a search stops at the first."""

    def __init__(self, ledger: Ledger, objective: Objective | None, *, soft_budgets: bool = False) -> None:
        self.ledger = ledger
        budgeted = ["over_budget"] if soft_budgets and ledger.snapshot.budgets else []
        own = [OWN_LEVEL[objective]] if objective in OWN_LEVEL else []
        self.levels: tuple[str, ...] = (*budgeted, *FLAGS, *own, "victims") if objective else ()
        shared = ledger.remember("shared", lambda: any(q.user_sharing for q in ledger.snapshot.queues))
        # The sum of priorities makes a user's lower-priority pods go first below the top one, too.
        self.ties = ("top_priority", "priorities", "age") if shared else ("top_priority", "age")

    @cached_property
    def budgets(self) -> Budgets:
        return Budgets(self.ledger)

    def figure(self, level: str, rows: Sequence[int]) -> float | Fraction:
        """One level, exactly. Only `age`, which is lost work as a tie-break, is a float."""
        ledger = self.ledger
        match level:
            case "victims":
                return len(rows)
            case "over_budget":
                return self.budgets.overrun(rows)
            case "top_priority":
                return max((ledger.columns.rows[row].priority for row in rows), default=NO_PRIORITY)
            case "apps":
                return len({ledger.columns.rows[row].app for row in rows})
            case "lost_work" | "resources":
                weights: dict[Amounts, int] = {}
                for victim in (ledger.columns.rows[row] for row in rows):
                    weight = seconds_lost(ledger, victim) if level == "lost_work" else 1
                    weights[victim.resources] = weights.get(victim.resources, 0) + weight
                return sum((dominant_share(ledger, size) * n for size, n in weights.items()), Fraction(0))
        column = self.column(level)
        value = column[rows[0]].item() if len(rows) == 1 else math.fsum(column[list(rows)].tolist())
        return value if level == "age" else round(value)

    def key(self, rows: Sequence[int]) -> Key:
        return tuple(self.figure(level, rows) for level in self.levels)

    def tie_key(self, rows: Sequence[int]) -> Key:
        return tuple(self.figure(level, rows) for level in self.ties)

    def column(self, level: str) -> Floats:
        """Every allocation's own figure, as floats, for bounds and rankings."""
        return self.ledger.remember(("level", level), lambda: self._column(level))

    def _column(self, level: str) -> Floats:
        ledger, columns = self.ledger, self.ledger.columns
        match level:
            case "victims":
                return np.ones(len(columns))
            case "over_budget":
                return np.zeros(len(columns))
            case "top_priority":
                return columns.priority.astype(np.float64)
            case "priorities":
                return np.unique(columns.priority, return_inverse=True)[1].astype(np.float64)
            case "apps":
                return columns.apps[1].astype(np.float64)
            case "lost_work" | "age":
                return self.column("resources") * np.maximum(0, np.round(ledger.now - columns.working_since))
            case "resources":
                share = np.zeros(len(columns))
                for kind in ledger.capacity.keys() & columns.types:
                    share = np.maximum(share, columns.size(kind) / ledger.capacity[kind])
                return share
        flags: Floats = getattr(columns, FLAGS[level]).astype(np.float64)
        return flags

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
