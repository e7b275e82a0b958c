"""Each node's most profitable pattern at given prices, by one branch and bound for all nodes at once."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preemption_planner.models.index.arrays import Floats, Ints, Mask, summed
from preemption_planner.solver.joint.patterns.knapsack import Grid
from preemption_planner.solver.joint.patterns.valuation import Valuation

# A set of a node's items is the bits of one integer.
MOST_ITEMS = 62
TOLERANCE = 1e-7
# Sets of one size, times shapes, whose rights are looked at in one go.
MOST_LOOKS = 25_000


def _slopes(grid: Grid, prices: Floats) -> Floats:
    """Prices for room, among which each node finds one that bounds its profit well."""
    sizes = (grid.sizes * grid.step)[prices > 0].astype(np.float64)
    axes = np.eye(len(grid.types)) / np.maximum(sizes.mean(axis=0) if len(sizes) else 1, 1)
    weights = (0.25, 0.5, 0.75) if len(axes) == 2 else (0.5,)
    directions = np.array(
        [*axes, *(a * w + b * (1 - w) for a, b in combinations(axes[:4], 2) for w in weights)]
    )
    bulk = sizes @ directions.T
    top = np.where(bulk > 0, prices[prices > 0, None] / np.maximum(bulk, 1e-9), 0).max(axis=0, initial=0)
    return np.concatenate(
        [*(directions * top[:, None] * part for part in (1, 0.92, 0.82, 0.7, 0.5, 0.25)), 0 * axes[:1]]
    )


class NodeSearch:
    """Items of negative cost always go. The rest are tried in order of their gain at the node's slope.

    By node, `profit` is that of the best victims found, and no victims' is above `ceiling`.
    """

    def __init__(self, valuation: Valuation, costs: Floats, nodes: Mask, pool: Mask) -> None:
        self.valuation, self.layout, self.grid = valuation, valuation.layout, valuation.grid
        layout, types, self.nodes = self.layout, self.grid.types, np.flatnonzero(nodes)
        self.group, count = layout.group[self.nodes], len(self.nodes)
        items = np.flatnonzero(pool & nodes[layout.node])
        self._sure, items = items[costs[items] < -TOLERANCE], items[costs[items] >= -TOLERANCE]
        at = self._sure_at = np.searchsorted(self.nodes, layout.node[self._sure])
        self.room = layout.free[self.nodes][:, types]
        self._own_room = np.repeat(self.room[:, None], len(layout.takes), axis=1)
        np.add.at(self.room, at, layout.frees[self._sure][:, types])
        np.add.at(
            self._own_room,
            at,
            layout.counts_on.T[self._sure, :, None] * layout.frees[self._sure][:, None, types],
        )
        self.paid = np.bincount(at, costs[self._sure], count).astype(np.float64)
        self.owner = np.searchsorted(self.nodes, layout.node[items])
        self.starts = np.searchsorted(self.owner, np.arange(count + 1))
        self.line, gain = self._best_slopes(layout.frees[items][:, types], costs[items])
        order = np.lexsort([*layout.frees[items].T, -gain, self.owner])
        self.items, self.gain = items[order], gain[order]
        self.frees, self.cost = layout.frees[self.items][:, types], costs[self.items]
        self.place = np.arange(len(items)) - self.starts[self.owner]
        # The items that some asks may not take, as bits; and the nodes where such an item is sure to go.
        self._takes, self._counts_on = layout.takes.T[self.items], layout.counts_on.T[self.items]
        restricted = ~self._takes.all(axis=1) & (self.place < MOST_ITEMS)
        self._restricted = summed(self.owner[restricted], 1 << self.place[restricted], count)
        self._uneven = (self._own_room != self.room[:, None]).any(axis=(1, 2))
        self.profit, self.ceiling = np.full((2, count), -np.inf)
        self._bits = np.zeros(count, np.int64)

    def _best_slopes(self, frees: Ints, cost: Floats) -> tuple[Floats, Floats]:
        """At each node's best slope: a bound on its profit with no more victims, and what each item adds."""
        slopes = _slopes(self.grid, self.valuation.prices)
        intercepts = np.stack([knapsack.intercepts(slopes) for knapsack in self.valuation.knapsacks])
        lines = np.maximum(self.room, 0) @ slopes.T + intercepts[self.group]
        gains = frees @ slopes.T - cost[:, None]
        bounds, filled = lines.copy(), np.flatnonzero(np.diff(self.starts))
        bounds[filled] += np.add.reduceat(np.maximum(gains, 0), self.starts[filled]) if len(filled) else 0
        slope = bounds.argmin(axis=1)
        return lines[np.arange(len(lines)), slope] - self.paid, gains[np.arange(len(cost)), slope[self.owner]]

    def victims(self, position: int) -> list[int]:
        own, bits = (
            self.items[self.starts[position] : self.starts[position + 1]].tolist(),
            int(self._bits[position]),
        )
        return sorted(
            [
                *self._sure[self._sure_at == position].tolist(),
                *(i for n, i in enumerate(own) if bits >> n & 1),
            ]
        )

    def _keep_best(self, at: Ints, profit: Floats, bits: Ints) -> None:
        better = np.flatnonzero(profit > self.profit[at] + TOLERANCE)[::-1]
        # Of several for one node, the last one assigned stays.
        better = better[np.argsort(profit[better], kind="stable")]
        self.profit[at[better]], self._bits[at[better]] = profit[better], bits[better]

    def _offer(self, at: Ints, room: Ints, paid: Floats, bits: Ints) -> None:
        """Sets with restricted victims need a closer look, which only the most promising get."""
        profit = self.valuation.values[self.group[at], self.grid.cells(room)] - paid
        plain = (bits & self._restricted[at] == 0) & ~self._uneven[at]
        self._keep_best(at[plain], profit[plain], bits[plain])
        cases = np.flatnonzero(~plain)
        for most_on_a_node in (1, MOST_LOOKS):
            cases = cases[profit[cases] > np.maximum(self.profit[at[cases]], 0) + TOLERANCE]
            cases = cases[np.lexsort([-profit[cases], at[cases]])]
            rank = np.arange(len(cases)) - np.searchsorted(at[cases], at[cases])
            order = np.lexsort([-profit[cases], rank])
            now = min(int((rank < most_on_a_node).sum()), MOST_LOOKS // (len(self.layout.shapes) + 10))
            seen, cases = cases[order[:now]], cases[order[now:]]
            if now:
                self._keep_best(
                    at[seen], self._with_rights(at[seen], room[seen], bits[seen]) - paid[seen], bits[seen]
                )
        np.maximum.at(self.ceiling, at[cases], profit[cases])

    def _with_rights(self, at: Ints, room: Ints, bits: Ints) -> Floats:
        case, place = np.nonzero(bits[:, None] >> np.arange(int(bits.max()).bit_length()) & 1)
        item, own_room = self.starts[at[case]] + place, self._own_room[at]
        np.add.at(own_room, case, self._counts_on[item, :, None] * self.frees[item, None])
        slot = np.arange(len(case)) - np.searchsorted(case, case)
        takers = np.ones((len(at), slot.max(initial=-1) + 1, len(self.layout.takes)), np.bool_)
        takers[case, slot] = self._takes[item] | ~self.layout.needs_taker[self.items[item], None]
        return self.valuation.with_rights(self.group[at], room, own_room, takers)

    def run(self, width: int) -> "NodeSearch":
        """Each set grows by one later item, for as long as its bound is above the node's best profit.

        At most `width` sets of one size are explored.
        """
        starts, owner, place, frees, cost, gain = (
            self.starts,
            self.owner,
            self.place,
            self.frees,
            self.cost,
            self.gain,
        )
        paid, line = self.paid, self.line
        at, room, bits = np.arange(len(self.nodes)), self.room, np.zeros(len(self.nodes), np.int64)
        self._offer(at, room, paid, bits)

        def so_far(values: NDArray[Any]) -> NDArray[Any]:
            sums = np.cumsum(values, axis=0)
            return sums - (sums - values)[starts[owner]]  # type: ignore[no-any-return]

        early = place < MOST_ITEMS
        prefixes = room[owner] + so_far(frees), paid[owner] + so_far(cost), (2 << place % MOST_ITEMS) - 1
        self._offer(owner[early], *(each[early] for each in prefixes))
        rest = np.bincount(owner, np.maximum(gain, 0), len(at))[owner] - so_far(np.maximum(gain, 0))
        is_twin = (place > 0) & (cost == np.roll(cost, 1)) & (frees == np.roll(frees, 1, axis=0)).all(axis=1)
        rights = np.column_stack([self._takes, self._counts_on, self.layout.needs_taker[self.items]])
        is_twin &= (rights == np.roll(rights, 1, axis=0)).all(axis=1)
        following = starts[:-1]
        while len(at):
            choices = starts[at + 1] - following
            parent = np.repeat(np.arange(len(at)), choices)
            skipped = np.arange(len(parent)) - (np.cumsum(choices) - choices)[parent]
            item = following[parent] + skipped
            bound = line[parent] + (gain + rest)[item]
            margin = bound - np.maximum(self.profit, 0)[at[parent]]
            # To pass over an item is to pass over its twins as well.
            kept = np.flatnonzero((margin > TOLERANCE) & ~(is_twin[item] & (skipped > 0)))
            unexplored = ~early[item[kept]]
            if len(kept) > width:
                unexplored[np.argpartition(-margin[kept], width)[width:]] = True
            np.maximum.at(self.ceiling, at[parent[kept[unexplored]]], bound[kept[unexplored]])
            parent, item = parent[kept[~unexplored]], item[kept[~unexplored]]
            at, room, paid = at[parent], room[parent] + frees[item], paid[parent] + cost[item]
            line, bits, following = line[parent] + gain[item], bits[parent] | 1 << place[item], item + 1
            self._offer(at, room, paid, bits)
        self.ceiling = np.maximum(self.ceiling, np.maximum(self.profit, 0) + TOLERANCE)
        return self
