"""What each combination of asks would cost on each node, at least, if nodes were independent."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from preemption_planner.models.columns import Floats, Ints, Mask, summed
from preemption_planner.models.entries import Ask
from preemption_planner.rules.cost import FLAGS, FRACTIONAL
from preemption_planner.solver.bounds import MARGIN
from preemption_planner.solver.clock import Clock
from preemption_planner.together.brief import Brief

MOST_PATTERNS = 20_000
# Nodes times distinct totals, and the most slots in one padded block of nodes.
MOST_CELLS = 3_000_000
BLOCK_SLOTS = 100_000


@dataclass(frozen=True)
class Shape:
    """Asks of one size that may use the same nodes, most urgent first."""

    asks: list[Ask]
    nodes: Mask


class Patterns:
    """A *pattern* counts asks by shape. Patterns with one *total* cost the same.

    `cost[node, total]` bounds one level of cost from below, for plans that have no cost on the flags
    before it. It pools all asks' candidates, and ignores floors, gangs and queue limits.
    `complete` says that every pattern that could fit on a node is listed.
    """

    def __init__(self, brief: Brief, asks: Sequence[Ask], level: str, clock: Clock) -> None:
        self.brief, self.level, ledger = brief, level, brief.ledger
        shapes: dict[Hashable, Shape] = {}
        masks = {kind: kind.nodes.tobytes() for kind in {brief.kind_of[ask.id] for ask in asks}}
        for ask in asks:
            kind = brief.kind_of[ask.id]
            shapes.setdefault((ask.resources, masks[kind]), Shape([], kind.nodes)).asks.append(ask)
        self.shapes = list(shapes.values())
        self.kinds = sorted({name for ask in asks for name in ask.resources})
        self.sizes = np.array(
            [[s.asks[0].resources.get(k, 0) for k in self.kinds] for s in self.shapes], np.int64
        )
        self.pool = np.zeros(len(ledger.columns), np.bool_)
        for kind in masks:
            self.pool |= kind.takeable
        for earlier in brief.tariff.levels[: brief.tariff.levels.index(level)]:
            if earlier in FLAGS:
                self.pool &= brief.tariff.column(earlier) == 0
        self.free = np.stack([ledger.free(kind) for kind in self.kinds], axis=1)
        freeable = [
            summed(ledger.node, ledger.columns.size(k) * self.pool, len(ledger.nodes)) for k in self.kinds
        ]
        self.reach = np.maximum(self.free + np.stack(freeable, axis=1), 0)
        self._list(clock)
        self.cost = self._costs(clock)

    def _list(self, clock: Clock) -> None:
        """Smaller patterns first, so that a list cut short still holds the useful ones."""
        totals: dict[tuple[bytes, bytes], int] = {}
        self.totals: list[Ints] = []
        self.fitting: list[Mask] = []
        counts: list[Ints] = []
        total_of: list[int] = []
        waiting = [(np.zeros(len(self.shapes), np.int64), 0, np.ones(len(self.free), np.bool_))]
        self.complete = False
        for base, first, nodes in waiting:
            if clock.expired:
                raise TimeoutError
            if len(counts) > MOST_PATTERNS or len(totals) * len(nodes) > MOST_CELLS:
                break
            for number, shape in enumerate(self.shapes[first:], first):
                pattern = base + (np.arange(len(base)) == number)
                amount = pattern @ self.sizes
                fits = nodes & shape.nodes & (self.reach >= amount).all(axis=1)
                if pattern[number] > len(shape.asks) or not fits.any():
                    continue
                total = totals.setdefault((amount.tobytes(), fits.tobytes()), len(totals))
                if total == len(self.totals):
                    self.totals.append(amount)
                    self.fitting.append(fits)
                counts.append(pattern)
                total_of.append(total)
                waiting.append((pattern, number, self.fitting[total]))
        else:
            self.complete = True
        self.counts = np.array(counts, np.int64).reshape(len(counts), len(self.shapes))
        self.total_of = np.array(total_of, np.int64)

    def _directions(self) -> Floats:
        """Fixed weightings of the types that can run short, so that candidates are sorted once for each."""
        largest = np.max([np.zeros(len(self.kinds), np.int64), *self.totals], axis=0)
        scarce = np.eye(len(self.kinds))[(self.free < largest).any(axis=0) & (largest > 0)]
        steps = (0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875) if len(scarce) == 2 else (0.5,)
        mixes = [a * step + b * (1 - step) for a, b in combinations(scarce[:5], 2) for step in steps]
        return np.array([*scarce, *mixes]).reshape(-1, len(self.kinds)) / np.maximum(largest, 1)

    def _costs(self, clock: Clock) -> Floats:
        ledger = self.brief.ledger
        rows = np.flatnonzero(self.pool)
        starts = np.searchsorted(ledger.node[rows], np.arange(len(ledger.nodes) + 1))
        # The last entry is the padding: it frees nothing.
        sizes = np.stack([np.append(ledger.columns.size(kind)[rows], 0) for kind in self.kinds], axis=1)
        weights = np.append(self.brief.tariff.column(self.level)[rows], 1)
        cost = np.zeros((len(ledger.nodes), len(self.totals)))
        widths = np.diff(starts)
        order = np.argsort(-widths, kind="stable")
        directions = self._directions()
        while len(order):
            slots = np.arange(widths[order[0]] + 1)
            block, order = np.split(order, [max(1, BLOCK_SLOTS // len(slots))])
            entries = np.where(slots < widths[block, None], starts[block, None] + slots, -1)
            for direction in directions:
                if clock.expired:
                    raise TimeoutError
                needs = np.stack(
                    [np.maximum(t - self.free[block], 0) @ direction for t in self.totals], axis=1
                )
                found = _fractional_costs(sizes[entries] @ direction, weights[entries], needs * (1 - MARGIN))
                cost[block] = np.maximum(cost[block], found)
        cost *= 1 - MARGIN
        fitting = np.array(self.fitting, np.bool_).reshape(len(self.totals), len(ledger.nodes)).T
        return np.where(fitting, cost if self.level in FRACTIONAL else np.ceil(cost), np.inf)


def _fractional_costs(score: Floats, weight: Floats, needs: Floats) -> Floats:
    """By node, the cheapest fractional cover of each of many needs."""
    order = np.argsort(-score / np.maximum(weight, 1e-200), axis=1)
    zero = np.zeros((len(score), 1))
    freed = np.hstack([zero, np.cumsum(np.take_along_axis(score, order, 1), axis=1)])
    paid = np.hstack([zero, np.cumsum(np.take_along_axis(weight * (score > 0), order, 1), axis=1)])
    return np.array([np.interp(need, x, y) for need, x, y in zip(needs, freed, paid, strict=True)])
