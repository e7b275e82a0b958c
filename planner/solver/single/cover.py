"""One site's choice: which units to take so that every row gets what it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from preemption_planner.models.index.arrays import Floats, Ints
from preemption_planner.rules.cost import FRACTIONAL, Key
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.single.bounds import Relaxation
from preemption_planner.solver.single.candidates import NodeCandidates


@dataclass(frozen=True)
class Aggregate:
    """Stands for units left off a shortlist: as large as the largest, as cheap as the cheapest."""

    cheapest: int
    gives: tuple[int, ...]
    copies: int


@dataclass(frozen=True)
class Cover:
    """`units` are in tie-break order. `gives` is by unit and row, capped at the row's need."""

    candidates: NodeCandidates
    units: Ints
    gives: Ints
    need: Ints
    aggregates: Sequence[Aggregate] = ()

    def weight(self, level: str) -> Floats:
        return self.candidates.weight(level)[self.units]

    def only(self, kept: Ints) -> "Cover":
        return replace(self, units=self.units[kept], gives=self.gives[kept])

    def key(self, units: Sequence[int]) -> Key:
        return self.candidates.cost_function.key(self.candidates.problem.rows(units))

    def bound(self, rounds: int, deadline: Deadline) -> tuple[Key, Floats | None]:
        """A lower bound, and the weighting of the rows that gave it."""
        needed, every = np.ones((1, len(self.need)), np.bool_), np.ones((1, len(self.units)), np.bool_)
        relaxation = Relaxation((self.gives / self.need)[None], needed, every, rounds, deadline)
        found = relaxation.bounds(
            {level: self.weight(level)[None] for level in self.candidates.cost_function.levels}
        )
        return tuple(found[0].tolist()), relaxation.direction

    def shortlist(self, width: int) -> "Cover":
        """The `width` most useful units of each price for each row, with stand-ins for the others.

        With the stand-ins it is a relaxation; without them, a restriction.
        """
        levels = self.candidates.cost_function.levels
        fraction = self.gives / self.need
        scores = [*fraction.T, fraction.sum(axis=1)]
        price = np.zeros(len(self.units), np.int64)
        dearness = np.zeros(len(self.units))
        for level in levels:
            weight = self.weight(level)
            if level in FRACTIONAL:
                dearness, weight = weight, np.floor(2 * np.log2(np.maximum(weight, 1e-200)))
            if weight.min() < weight.max():
                price = price * len(price) + np.unique(weight, return_inverse=True)[1]
                price = np.unique(price, return_inverse=True)[1]
        kept: list[Ints] = []
        aggregates = []
        order = np.argsort(price, kind="stable")
        for alike in np.split(order, np.flatnonzero(np.diff(price[order])) + 1):
            chosen = np.zeros(len(alike), np.bool_)
            for score in scores:
                chosen[np.argsort(-score[alike], kind="stable")[:width]] = True
            kept.append(alike[chosen])
            if len(rest := alike[~chosen]):
                cheapest = int(self.units[rest[dearness[rest].argmin()]])
                aggregates.append(
                    Aggregate(cheapest, tuple(self.gives[rest].max(axis=0).tolist()), len(rest))
                )
        return replace(self.only(np.sort(np.concatenate(kept))), aggregates=aggregates)


def cover_of(candidates: NodeCandidates, site: int | None) -> Cover:
    """A site's cover, demands included. With no site, the demands alone."""
    problem = candidates.problem
    entries = slice(0, 0) if site is None else slice(candidates.starts[site], candidates.ends[site])
    on_node = np.zeros(len(problem.kinds), np.int64) if site is None else problem.need[site]
    local, (remote, remote_gives) = candidates.units[entries], candidates.anywhere
    units = np.concatenate([remote, local[~np.isin(local, remote)]]) if len(remote) else local
    need = np.array([*on_node.tolist(), *(demand.amount for demand in problem.demands)], np.int64)
    gives = np.zeros((len(units), len(need)), np.int64)
    gives[: len(remote), len(on_node) :] = remote_gives
    by_number = np.argsort(units, kind="stable")
    slots = by_number[np.searchsorted(units, local, sorter=by_number)]
    for row, column in enumerate(candidates.gives):
        gives[slots, row] = column[entries]
    gives = np.minimum(gives, need)[:, need > 0]
    useful = np.flatnonzero(gives.any(axis=1))
    ties = [candidates.weight(level)[units[useful]] for level in ("age", "top_priority")]
    kept = useful[np.lexsort([units[useful], *ties])]
    return Cover(candidates, units[kept], gives[kept], need[need > 0])
