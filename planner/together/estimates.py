"""What each total would cost on each node, at least."""

from itertools import combinations

import numpy as np

from preemption_planner.models.columns import Floats
from preemption_planner.rules.cost import FRACTIONAL
from preemption_planner.solver.bounds import MARGIN
from preemption_planner.solver.clock import Clock
from preemption_planner.together.brief import keep_time
from preemption_planner.together.cheapest import cheapest
from preemption_planner.together.patterns import Patterns

# The most entries in one padded block of nodes.
BLOCK_SLOTS = 100_000


class Estimates:
    """`cost[node, total]` bounds one level of cost from below. With no level, all that fits is free.

    It ignores floors, gangs and queue limits. It starts as a fractional cover; `sharpen` makes it whole.
    """

    def __init__(self, patterns: Patterns, level: str | None, clock: Clock) -> None:
        self.patterns, self.level, ledger = patterns, level, patterns.ledger
        self.cost = np.where(patterns.fits, 0.0, np.inf)
        self._sharp: set[tuple[int, int]] = set()
        if level:
            rows = np.flatnonzero(patterns.pool)
            self._starts = np.searchsorted(ledger.node[rows], np.arange(len(ledger.nodes) + 1))
            # The last entry is the padding: it frees nothing.
            sizes = [np.append(ledger.columns.size(kind)[rows], 0) for kind in patterns.kinds]
            self._sizes = np.stack(sizes, axis=1)
            self._weights = np.append(patterns.brief.tariff.column(level)[rows], 1)
            self._cover_fractionally(clock)
        self.dearest = float(self.cost[patterns.fits].max(initial=0)) or 1.0

    def rounded(self, least: Floats) -> Floats:
        """A bound that was worked out in floats, made safe, and whole where the level is."""
        return least * (1 - MARGIN) if self.level in FRACTIONAL else np.ceil(least * (1 - MARGIN))

    def sharpen(self, node: int, total: int) -> None:
        if self.level and (node, total) not in self._sharp:
            self._sharp.add((node, total))
            there = slice(self._starts[node], self._starts[node + 1])
            least = cheapest(self._sizes[there], self._weights[there], self.patterns.needs(node)[total])
            self.cost[node, total] = max(self.cost[node, total], self.rounded(np.array(least or 0)).item())

    def _directions(self) -> Floats:
        """Fixed weightings of the types that can run short, so that candidates are sorted once for each."""
        largest = self.patterns.totals.max(axis=0, initial=0)
        scarce = np.eye(len(largest))[(self.patterns.free < largest).any(axis=0) & (largest > 0)]
        steps = (0.2, 0.4, 0.6, 0.8) if len(scarce) == 2 else (0.5,)
        mixes = [a * step + b * (1 - step) for a, b in combinations(scarce[:5], 2) for step in steps]
        directions: Floats = np.array([*scarce, *mixes]).reshape(-1, len(largest)) / np.maximum(largest, 1)
        return directions

    def _cover_fractionally(self, clock: Clock) -> None:
        widths, directions = np.diff(self._starts), self._directions()
        order = np.flatnonzero(self.patterns.fits.any(axis=1))
        order = order[np.argsort(-widths[order], kind="stable")]
        while len(order):
            slots = np.arange(widths[order[0]] + 1)
            block, order = np.split(order, [max(1, BLOCK_SLOTS // max(len(slots), self.cost.shape[1]))])
            entries = np.where(slots < widths[block, None], self._starts[block, None] + slots, -1)
            needs, least = self.patterns.needs(block) * (1 - MARGIN), self.cost[block]
            for direction in directions:
                keep_time(clock)
                scores = self._sizes[entries] @ direction
                least = np.maximum(
                    least, _fractional_costs(scores, self._weights[entries], needs @ direction)
                )
            self.cost[block] = self.rounded(least)


def _fractional_costs(score: Floats, weight: Floats, needs: Floats) -> Floats:
    """By node, the cheapest fractional cover of each of many needs."""
    order = np.argsort(-score / np.maximum(weight, 1e-200), axis=1)
    zero = np.zeros((len(score), 1))
    freed = np.hstack([zero, np.cumsum(np.take_along_axis(score, order, 1), axis=1)])
    paid = np.hstack([zero, np.cumsum(np.take_along_axis(weight * (score > 0), order, 1), axis=1)])
    return np.array([np.interp(need, x, y) for need, x, y in zip(needs, freed, paid, strict=True)])
