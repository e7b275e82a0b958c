"""The most valuable asks for any amount of room, by dynamic programming on a grid."""

from collections import Counter
from operator import mul

import numpy as np

from preemption_planner.models.index.arrays import Floats, Ints, Mask
from preemption_planner.solver.joint.patterns.layout import Layout

# Cells times steps of one pricing round, and the least and most cells of a grid.
WORK, FEWEST_CELLS, MOST_CELLS = 9_000_000, 400, 80_000


class Grid:
    """Room in steps, for the types that can run short.

    Where the asks' common divisors give too many cells the steps are coarser. Sizes are then rounded down
    for a bound, and up for a plan.
    """

    def __init__(self, layout: Layout) -> None:
        sizes, counts = layout.sizes, layout.counts
        reach = layout.free.copy()
        np.add.at(reach, layout.node, layout.frees)
        reach = np.maximum(reach.max(axis=0), 0)
        self.most = (
            np.where(sizes > 0, reach // np.maximum(sizes, 1), counts[:, None]).min(axis=1).clip(max=counts)
        )
        least = sizes.min(axis=0)
        on_a_node = np.where(least > 0, reach // np.maximum(least, 1), counts.sum()).min()
        extent = np.minimum(reach, np.minimum(counts @ sizes, sizes.max(axis=0) * float(on_a_node))).astype(
            np.int64
        )
        scarce = layout.free.min(axis=0) < extent
        self.types = np.flatnonzero(scarce) if scarce.any() else np.zeros(1, np.int64)
        sizes, extent = sizes[:, self.types], extent[self.types]
        self.step = np.gcd.reduce(sizes, axis=0)
        steps = float((layout.admits @ np.ceil(np.log2(self.most + 1))).sum())
        work = WORK * min(1, 0.25 + len(layout.free) / 1000)
        while np.prod(extent // self.step + 1.0) > np.clip(work / max(steps, 1), FEWEST_CELLS, MOST_CELLS):
            widest = (extent // self.step).argmax()
            self.step[widest] += max(1, self.step[widest] // 16)
        self.shape = tuple((extent // self.step + 1).tolist())
        self.sizes = sizes // self.step if layout.relaxed else -(-sizes // self.step)

    def cells(self, room: Ints) -> Ints:
        """`room` is by case and by the grid's types."""
        return np.asarray(np.ravel_multi_index(tuple((room // self.step).T), self.shape, mode="clip"))


class Knapsack:
    """`value[cell]` is the most that asks within that room are worth. `counts` is by shape."""

    def __init__(self, grid: Grid, prices: Floats, counts: Ints) -> None:
        self._grid, table = grid, np.zeros(grid.shape)
        self._steps: list[tuple[int, int, int, Mask]] = []
        counts, strides = (
            np.minimum(counts, grid.most),
            [stride // table.itemsize for stride in table.strides],
        )
        for shape in np.flatnonzero((prices > 1e-9) & (counts > 0)).tolist():
            left, copies = int(counts[shape]), 1
            # Lots of 1, 2, 4, ... copies can make up any number.
            while copies := min(copies, left):
                size = (grid.sizes[shape] * copies).tolist()
                if all(map(int.__lt__, size, grid.shape)):
                    target = tuple(slice(n, None) for n in size)
                    offer = table[tuple(slice(0, end - n) for n, end in zip(size, grid.shape, strict=True))]
                    offer, taken = offer + prices[shape] * copies, np.zeros(grid.shape, np.bool_)
                    np.greater(offer, table[target], out=taken[target])
                    np.maximum(offer, table[target], out=table[target])
                    self._steps.append((shape, copies, sum(map(mul, size, strides)), taken.ravel()))
                left, copies = left - copies, copies * 2
        self._table, self.value, self.work = (
            table,
            table.ravel(),
            (len(self._steps) + 1) * (table.size + 2000),
        )

    def contents(self, cell: int) -> Counter[int]:
        """By shape, the asks that make up a cell's value."""
        counts: Counter[int] = Counter()
        for shape, copies, offset, taken in reversed(self._steps):
            if taken[cell]:
                counts[shape] += copies
                cell -= offset
        return counts

    def intercepts(self, slopes: Floats) -> Floats:
        """For each slope, the least constant that keeps `slope @ room + constant` above the value."""
        rises = np.ones(self._table.shape, np.bool_)
        for axis in range(rises.ndim):
            rises &= np.diff(self._table, axis=axis, prepend=-1) > 0
        corners = np.argwhere(rises) * self._grid.step
        found: Floats = (self._table[rises][:, None] - corners @ slopes.T).max(axis=0)
        return found
