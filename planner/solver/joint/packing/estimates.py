"""What each total would cost on each node, at least."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from preemption_planner.models.index.arrays import LARGEST_TOTAL, Floats, Ints, Mask, summed
from preemption_planner.rules.cost import FRACTIONAL
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.packing.branch_and_bound import branch_and_bound
from preemption_planner.solver.joint.packing.patterns import Patterns
from preemption_planner.solver.single.bounds import MARGIN

# The most entries in one padded block of nodes.
BLOCK_SLOTS = 100_000


class Estimates:
    """`cost[node, total]` bounds one level of cost from below. With no level, all that fits is free.

    It ignores gangs, queue limits and what other nodes lose. It starts as a fractional cover;
    `sharpen` makes it whole and minds the floors. An application costs one in all, so each node that
    it runs on is charged an equal part.
    """

    def __init__(self, patterns: Patterns, level: str | None, deadline: Deadline) -> None:
        self.patterns, self.level, state = patterns, level, patterns.state
        self.cost = np.where(patterns.fits, 0.0, np.inf)
        self._sharp: set[tuple[int, int]] = set()
        if level:
            rows = np.flatnonzero(patterns.pool)
            sizes = [state.table.size(kind)[rows] for kind in patterns.kinds]
            weights = patterns.joint.cost_function.column(level)[rows]
            if level == "apps":
                apps, app = state.table.apps
                _, first, part = np.unique(self._parts(rows), return_index=True, return_inverse=True)
                rows, sizes = rows[first], [summed(part, size, len(first)) for size in sizes]
                self._part_of_app = 1 / np.maximum(np.bincount(app[rows], minlength=len(apps)), 1)
                weights = self._part_of_app[app[rows]]
            self._starts = np.searchsorted(state.node[rows], np.arange(len(state.nodes) + 1))
            # The last entry is the padding: it frees nothing.
            self._sizes = np.stack([np.append(size, 0) for size in sizes], axis=1)
            self._weights, self._leaves = np.append(weights, 1), state.leaf[rows]
            self._cover_fractionally(deadline)
        self.dearest = float(self.cost[patterns.fits].max(initial=0)) or 1.0

    def _parts(self, rows: Ints) -> Ints:
        """One number for each application on each node, in the order of the nodes."""
        state = self.patterns.state
        apps, app = state.table.apps
        return state.node[rows] * len(apps) + app[rows]

    def paid(self, rows: Sequence[int]) -> float:
        """What these victims cost, counted as the estimates count."""
        if self.level == "apps":
            parts = np.unique(self._parts(np.array(rows, np.int64)))
            return float(self._part_of_app[parts % len(self._part_of_app)].sum())
        return float(self.patterns.joint.cost_function.figure(self.level, rows)) if self.level else 0

    def affordable(self, node: int, total: int) -> Mask:
        """With the level `apps`, the allocations whose application's part is within this estimate."""
        self.sharpen(node, total)
        within: Mask = self._part_of_app <= self.cost[node, total] * (1 + 1e-6)
        return within[self.patterns.state.table.apps[1]]

    def rounded(self, least: Floats, *, whole_plan: bool = False) -> Floats:
        """A bound that was worked out in floats, made safe, and whole where the level is."""
        fractional = self.level in FRACTIONAL or (self.level == "apps" and not whole_plan)
        return least * (1 - MARGIN) if fractional else np.ceil(least * (1 - MARGIN))

    def sharpen(self, node: int, total: int) -> None:
        if not self.level or (node, total) in self._sharp:
            return
        self._sharp.add((node, total))
        there = slice(self._starts[node], self._starts[node + 1])
        sizes, leaves, need = self._sizes[there], self._leaves[there], self.patterns.needs(node)[total]
        present = {path for leaf in set(leaves.tolist()) for path in self._floors_above[leaf]}
        tight = []
        for span, slack in map(self._floors.__getitem__, present):
            evictions = sizes * ((leaves >= span.start) & (leaves < span.stop))[:, None]
            tight += [(evictions, slack)] if (evictions.sum(axis=0) > slack).all() else []

        def may_go(taken: Sequence[int]) -> bool:
            return all((evictions[taken].sum(axis=0) <= slack).any() for evictions, slack in tight)

        least = branch_and_bound(sizes, self._weights[there], leaves, need, may_go)
        self.cost[node, total] = max(self.cost[node, total], self.rounded(np.array(least or 0)).item())

    @cached_property
    def _floors(self) -> dict[str, tuple[slice, Ints]]:
        """The floors that bind whichever ask takes a victim: their queue numbers, and slack by type."""
        patterns = self.patterns
        kinds = {patterns.joint.class_of[key] for key in patterns.shape_of}
        # An application that is hit need not lose all that it has on the node.
        each = [
            {f.name: f for f in kind.eligibility.floors if f.user is None}
            for kind in kinds
            if kind.may_preempt and self.level != "apps"
        ]
        common = {}
        for path in set.intersection(*map(set, each)) if each else ():
            if slack := {name: room for floors in each for name, room in floors[path].slack}:
                by_type = [min(slack.get(name, -1), LARGEST_TOTAL) for name in patterns.kinds]
                common[path] = patterns.state.tree.span(path), np.array(by_type, np.int64)
        return common

    @cached_property
    def _floors_above(self) -> list[list[str]]:
        tree = self.patterns.state.tree
        return [[q.path for q in tree.chain(path) if q.path in self._floors] for path in tree.paths]

    def _directions(self) -> Floats:
        """Fixed weightings of the types that can run short, so that candidates are sorted once for each."""
        largest = self.patterns.totals.max(axis=0, initial=0)
        scarce = np.eye(len(largest))[(self.patterns.free < largest).any(axis=0) & (largest > 0)]
        steps = (0.2, 0.4, 0.6, 0.8) if len(scarce) == 2 else (0.5,)
        mixes = [a * step + b * (1 - step) for a, b in combinations(scarce[:5], 2) for step in steps]
        directions: Floats = np.array([*scarce, *mixes]).reshape(-1, len(largest)) / np.maximum(largest, 1)
        return directions

    def _cover_fractionally(self, deadline: Deadline) -> None:
        widths, directions = np.diff(self._starts), self._directions()
        order = np.flatnonzero(self.patterns.fits.any(axis=1))
        order = order[np.argsort(-widths[order], kind="stable")]
        while len(order):
            slots = np.arange(widths[order[0]] + 1)
            block, order = np.split(order, [max(1, BLOCK_SLOTS // max(len(slots), self.cost.shape[1]))])
            entries = np.where(slots < widths[block, None], self._starts[block, None] + slots, -1)
            needs, least = self.patterns.needs(block) * (1 - MARGIN), self.cost[block]
            for direction in directions:
                deadline.check()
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
