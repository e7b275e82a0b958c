"""Column generation: solve the master problem, price the nodes, add the patterns that gain, and repeat."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from preemption_planner.models.index.arrays import Floats, Mask
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.patterns.layout import Layout, Pattern
from preemption_planner.solver.joint.patterns.master import Master, Prices
from preemption_planner.solver.joint.patterns.pricing import NodeSearch
from preemption_planner.solver.joint.patterns.rows import Row
from preemption_planner.solver.joint.patterns.valuation import Valuation

# The program's own prices swing widely, so those used move only this far towards them.
STEP = 0.5
# Sets of victims of one size that pricing explores, in a quick round and in a full one.
QUICK_WIDTH, FULL_WIDTH = 4000, 40_000
NamedPrices = tuple[dict[Hashable, float], Floats]


class Certificate(NamedTuple):
    """No plan is below `bound`. On no node are the asks' prices, less the items' costs, above its ceiling."""

    bound: float
    prices: Prices
    costs: Floats
    ceilings: Floats


class ColumnGeneration(Master):
    """New patterns are for the `open` nodes, and for the asks that are still `wanted`, by shape."""

    def __init__(
        self, layout: Layout, rows: Sequence[Row], objective: Row, pool: Mask, seeds: Iterable[Pattern]
    ) -> None:
        super().__init__(layout, rows, objective, pool)
        self.wanted, self.open = layout.counts.copy(), np.ones(len(layout.free), np.bool_)
        self.best: Certificate | None = None
        self.centre: Prices | None = None
        self._promising = self.open
        for pattern in seeds:
            self.add(pattern)

    def nearly_best(self) -> list[Pattern]:
        """The patterns that would lose least at the latest prices."""
        costs, worth = self.costs(self.prices)[0].tolist(), self.prices.rows.tolist()

        def loss(pattern: Pattern) -> float:
            paid = sum(costs[item] for item in pattern.items) + float(self.rents[pattern.node])
            return paid - sum(worth[shape] * count for shape, count in pattern.asks)

        ranked = sorted(self.patterns, key=lambda p: (p not in self.chosen, loss(p)))
        return ranked[: 300 + 3 * len(self.chosen)]

    def named_prices(self) -> NamedPrices:
        """The latest prices, for a master problem with other rows to start from."""
        named = zip(self.rows, self.prices.rows.tolist(), strict=True)
        return {row.name: price for row, price in named}, self.prices.links

    def start_from(self, named: Mapping[Hashable, float], links: Floats) -> None:
        self.centre = Prices(np.array([named.get(row.name, 0) for row in self.rows], np.float64), links)
        self.caps = np.maximum(self.caps, 1.2 * self.centre.rows[: len(self.caps)])
        self.raise_caps(1)

    def price(self, prices: Prices, *, full: bool) -> int:
        """Add the patterns that gain most. A `full` round looks at every node, and gives a bound."""
        if not (nodes := self.open & (full or self._promising)).any():
            return 0
        layout, (costs, constant) = self.layout, self.costs(prices)
        worth = prices.rows[: len(layout.shapes)]
        valuation = Valuation(layout, self.grid, worth, self.wanted)
        found = NodeSearch(valuation, costs, nodes, self.pool).run(FULL_WIDTH if full else QUICK_WIDTH)
        numbers, batch = np.flatnonzero(nodes), int(np.clip(self.wanted.sum(), 30, 400))
        gains = found.profit - self.rents[numbers] * STEP
        if full:
            ceilings = np.zeros(len(nodes))
            ceilings[numbers] = found.ceiling
            bound = constant - float(ceilings.sum())
            if self.best is None or bound > self.best.bound:
                self.best = Certificate(bound, prices, costs, ceilings)
            self._promising = np.zeros(len(nodes), np.bool_)
            best_nodes = numbers[np.argsort(-found.profit, kind="stable")[: 2 * batch]]
            self._promising[[*self._nodes, *best_nodes]] = True
        order = np.argsort(-gains, kind="stable")[: batch * 3 // 2]
        order = order[found.profit[order] > 1e-6]
        costs, worth, added = self.costs(self.prices)[0], self.prices.rows, 0
        for position in order.tolist():
            if added < batch and (
                pattern := valuation.pattern(int(numbers[position]), found.victims(position))
            ):
                gain = sum(worth[shape] * n for shape, n in pattern.asks) - costs[list(pattern.items)].sum()
                added += gain > self.rents[pattern.node] + 1e-6 and self.add(pattern)
        return added

    def optimise(
        self,
        deadline: Deadline,
        rounds: int,
        is_enough: Callable[[float, float], bool],
        *,
        bounded: bool = True,
    ) -> None:
        """Price and solve in turn, until no pattern gains, or the value and the bound are enough."""
        growth = 1.0
        for number in range(rounds):
            if not self.solve(deadline) or deadline.expired:
                return
            if self.best and not self.capped.any() and is_enough(self.value, self.best.bound):
                return
            is_fair = bounded and self.best is not None and self.best.bound > self.value / 2
            centre = self.best.prices if self.best and is_fair else self.centre or self.prices
            self.centre = Prices(
                *(old + STEP * (new - old) for old, new in zip(centre, self.prices, strict=True))
            )
            added = self.price(
                self.centre,
                full=self.best is None or (bounded and number % (2 if self.layout.relaxed else 4) == 1),
            )
            if not added and not self.capped.any() and not self.price(self.prices, full=bounded):
                return
            # The longer artificial columns stay in use, the likelier it is that no pattern will replace them.
            growth = min(growth * (1.03 if added else 1.5), 8) if self.capped.any() else 1
            self.raise_caps(1.1 * growth, self.capped)
        self.solve(deadline)
