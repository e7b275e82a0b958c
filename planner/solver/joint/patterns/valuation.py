"""What a node's room is worth to the asks that may use it, at given prices."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np

from preemption_planner.models.index.arrays import Floats, Ints, Mask
from preemption_planner.solver.joint.patterns.knapsack import Grid, Knapsack
from preemption_planner.solver.joint.patterns.layout import Layout, Pattern

# Steps of the dynamic program, times cells, that one round may spend on knapsacks without some shapes.
EXTRA_WORK = 5_000_000


class Valuation:
    """`values` is by group and cell, for all the asks that a group admits, whatever the victims."""

    def __init__(self, layout: Layout, grid: Grid, prices: Floats, wanted: Ints) -> None:
        self.layout, self.grid, self.prices = layout, grid, prices
        self._counts = wanted * (prices > 1e-9) * layout.admits
        self.knapsacks = [Knapsack(grid, prices, counts) for counts in self._counts]
        self.values = np.stack([knapsack.value for knapsack in self.knapsacks])
        self._without: dict[tuple[int, bytes], Knapsack] = {}
        self._work = 0

    def _knapsack(self, group: int, excluded: Mask) -> Knapsack:
        if (key := (group, excluded.tobytes())) not in self._without:
            if not excluded.any() or self._work > EXTRA_WORK:
                return self.knapsacks[group]
            self._without[key] = Knapsack(self.grid, self.prices, self._counts[group] * ~excluded)
            self._work += self._without[key].work
        return self._without[key]

    def _excluded(self, groups: Ints, room: Ints, own_room: Ints) -> Mask:
        """The shapes that fit in the room, but not in what their own candidates free."""
        sizes = self.layout.sizes[:, self.grid.types]
        fits = (sizes <= np.maximum(room, 0)[:, None]).all(axis=2)
        alone = (sizes <= np.maximum(own_room, 0)[:, self.layout.profile]).all(axis=2)
        excluded: Mask = fits & ~alone & (self._counts[groups] > 0)
        return excluded

    def _with_each(self, knapsack: Knapsack, group: int, room: Ints, excluded: Mask) -> tuple[Floats, Ints]:
        """By case and shape: the most that the room is worth with one such ask in it, and the cell left."""
        steps = np.clip(room // self.grid.step, 0, np.array(self.grid.shape) - 1)[:, None] - self.grid.sizes
        cells = np.ravel_multi_index(tuple(np.moveaxis(steps, 2, 0)), self.grid.shape, mode="clip")
        usable = (steps >= 0).all(axis=2) & ~excluded & self.layout.admits[group]
        return np.where(usable, self.prices + knapsack.value[cells], -np.inf), cells

    def with_rights(self, groups: Ints, room: Ints, own_room: Ints, takers: Mask) -> Floats:
        """An upper bound that heeds who may take whom.

        `own_room` is by case, profile and type. `takers` is by case, victim and profile.
        """
        worth = self.values[groups, self.grid.cells(room)]
        excluded, alike = self._excluded(groups, room, own_room), defaultdict(list)
        known = self._work <= EXTRA_WORK

        for case, (group, shapes) in enumerate(zip(groups.tolist(), map(bytes, excluded), strict=True)):
            alike[group, shapes if known or (group, shapes) in self._without else b""].append(case)
        for (group, shapes), cases in alike.items():
            excluded[cases] &= bool(shapes)
            knapsack = self._knapsack(group, excluded[cases[0]])
            by_shape = self._with_each(knapsack, group, room[cases], excluded[cases[0]])[0]
            by_profile = np.full((len(self.layout.takes), len(cases)), -np.inf)
            np.maximum.at(by_profile, self.layout.profile, by_shape.T)
            answered = np.where(takers[cases], by_profile.T[:, None], -np.inf).max(axis=2)
            answered[takers[cases].all(axis=2)] = np.inf
            worth[cases] = np.minimum(
                knapsack.value[self.grid.cells(room[cases])], answered.min(axis=1, initial=np.inf)
            )
        return worth

    def pattern(self, node: int, items: list[int]) -> Pattern | None:
        """The best asks that are found for these victims. For a bound, some are always found."""
        layout = self.layout
        room = (layout.free[node] + layout.frees[items].sum(axis=0))[None, self.grid.types]
        found = (
            Pattern(node, tuple(items), tuple(sorted(counts.items())))
            for counts in self._choices(node, items, room)
        )
        best = next(found)
        return next(filter(layout.allows, chain([best], found)), best if layout.relaxed else None)

    def _choices(self, node: int, items: list[int], room: Ints) -> Iterator[Counter[int]]:
        """Any asks; those that fit alone; those and one that may take the rest; those that may take all."""
        layout, group, cell = self.layout, int(self.layout.group[node]), int(self.grid.cells(room)[0])
        yield self.knapsacks[group].contents(cell)
        own_room = (layout.free[node] + layout.counts_on[:, items] @ layout.frees[items])[:, self.grid.types]
        excluded = self._excluded(np.array([group]), room, own_room[None])[0]
        knapsack = self._knapsack(group, excluded)
        yield (counts := knapsack.contents(cell))
        takers = layout.takes[:, [item for item in items if layout.needs_taker[item]]][layout.profile]
        worth, left = self._with_each(knapsack, group, room, excluded)
        worth = np.where(takers[:, ~takers[list(counts)].any(axis=0)].all(axis=1), worth[0], -np.inf)
        if worth[shape := int(worth.argmax())] > -np.inf:
            counts = knapsack.contents(int(left[0, shape]))
            counts[shape] = min(counts[shape] + 1, int(layout.counts[shape]))
            yield counts
        yield self._knapsack(group, ~layout.able(node, items) & (self._counts[group] > 0)).contents(cell)
