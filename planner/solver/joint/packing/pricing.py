"""Prices for the shapes of asks, and the lower bound that they prove.

Given prices, every node can pick its most profitable pattern alone, and what the asks are worth less
the nodes' profits is a lower bound on any plan. That holds for any prices, so the linear solver that
looks for good ones is no part of the proof.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from ortools.linear_solver import pywraplp  # type: ignore[import-untyped]

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Floats, Ints
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.packing.estimates import Estimates
from preemption_planner.solver.single.bounds import MARGIN

# A node and a pattern.
Column = tuple[int, int]

MOST_ROUNDS = 80
TOLERANCE = 1e-7


def profits(estimates: Estimates, prices: Floats, cost: Floats, most: Ints) -> tuple[Floats, Ints]:
    """By node and total, the profit of the best pattern within `most`; and that pattern, by total."""
    patterns = estimates.patterns
    worth = np.where((patterns.counts <= most).all(axis=1), patterns.counts @ prices, -np.inf)
    best, order = np.zeros(len(patterns.totals), np.int64), np.argsort(worth, kind="stable")
    best[patterns.total_of[order]] = order
    return worth[best] - cost, best


class Certificate:
    """No plan's placed asks are worth more than its cost plus `profit`, at these prices."""

    def __init__(self, estimates: Estimates, prices: Floats) -> None:
        self.estimates, self.prices, patterns = estimates, prices, estimates.patterns
        found = profits(estimates, prices, estimates.cost, patterns.counts.max(axis=0, initial=0))[0]
        self.profit = (
            float(found.max(axis=1, initial=0).sum()) * (1 + MARGIN) if patterns.complete else np.inf
        )

    def price_of(self, key: str) -> float:
        return float(self.prices[self.estimates.patterns.shape_of[key]])

    def least_cost(self, placed: Iterable[str]) -> float:
        """For plans that start as many asks of each priority as `placed`: at best, the cheapest ones."""
        patterns = self.estimates.patterns
        class_of = patterns.joint.class_of
        started, worth = Counter(class_of[key].rank for key in placed), 0.0
        for key in sorted(patterns.shape_of, key=self.price_of):
            started[class_of[key].rank] -= 1
            worth += self.price_of(key) if started[class_of[key].rank] >= 0 else 0
        least = max(0.0, worth * (1 - MARGIN) - self.profit)
        return float(self.estimates.rounded(np.array(least), whole_plan=True))


class Master:
    """At most one pattern for each node, so that the asks are covered, as a linear or an integer program.

    `extra` is what a node's totals cost beyond their estimates; infinity closes them.
    """

    def __init__(
        self, estimates: Estimates, asks: Sequence[Ask], extra: Floats | float = 0, *, whole: bool = False
    ) -> None:
        self.estimates, self.patterns, self.extra, self.whole = estimates, estimates.patterns, extra, whole
        self.wanted, self.prices = self.patterns.count(asks), np.zeros(len(self.patterns.shapes))
        self.solver = solver = pywraplp.Solver.CreateSolver("SCIP" if whole else "GLOP")
        self.columns: dict[Column, pywraplp.Variable] = {}
        self.chosen: dict[Column, float] = {}
        self._shapes = [solver.Constraint(count, solver.infinity()) for count in self.wanted.tolist()]
        self._nodes: dict[int, pywraplp.Constraint] = {}
        class_of = self.patterns.joint.class_of
        urgencies = sorted({class_of[ask.id].urgency for ask in asks})
        left_out = Counter((self.patterns.shape_of[ask.id], class_of[ask.id].urgency) for ask in asks)
        for (shape, urgency), count in left_out.items():
            left = solver.Var(0, count, whole, "")
            self._shapes[shape].SetCoefficient(left, 1)
            steps = urgencies.index(urgency) / max(2, len(urgencies) - 1)
            solver.Objective().SetCoefficient(left, 4 * 1000**steps)

    def add(self, column: Column) -> None:
        node, pattern = column
        total = int(self.patterns.total_of[pattern])
        self.estimates.sharpen(node, total)
        cost = (
            self.estimates.cost[node, total]
            + np.broadcast_to(self.extra, self.patterns.fits.shape)[node, total]
        )
        if column in self.columns or cost == np.inf or (self.patterns.counts[pattern] > self.wanted).any():
            return
        picked = self.columns[column] = self.solver.Var(0, self.solver.infinity(), self.whole, "")
        self.solver.Objective().SetCoefficient(picked, cost / self.estimates.dearest)
        if node not in self._nodes:
            self._nodes[node] = self.solver.Constraint(0, 1)
        self._nodes[node].SetCoefficient(picked, 1)
        for shape in np.flatnonzero(self.patterns.counts[pattern]).tolist():
            self._shapes[shape].SetCoefficient(picked, int(self.patterns.counts[pattern, shape]))

    def solve(self, deadline: Deadline) -> bool:
        self.solver.SetTimeLimit(max(1, int(min(deadline.left, 1e6) * 1000)))
        solved = self.solver.Solve() in (self.solver.OPTIMAL, self.solver.FEASIBLE)
        if solved:
            values = ((column, picked.solution_value()) for column, picked in self.columns.items())
            self.chosen = {column: value for column, value in values if value > 1e-6}
        return solved

    @property
    def cost(self) -> float:
        """Of the chosen columns."""
        cost, total_of = self.estimates.cost + self.extra, self.patterns.total_of
        return sum(float(cost[node, total_of[p]]) * value for (node, p), value in self.chosen.items())

    def profits(self) -> tuple[Floats, Ints]:
        return profits(self.estimates, self.prices, self.estimates.cost + self.extra, self.wanted)

    def relax(self, columns: Iterable[Column], deadline: Deadline) -> "Master":
        """Column generation: each round adds what nodes would gain most from at the last prices."""
        for column in columns:
            self.add(column)
        scale, batch = self.estimates.dearest, max(40, int(self.wanted.sum()) // 2)
        for _ in range(MOST_ROUNDS if len(self.patterns.totals) else 0):
            if deadline.expired or not self.solve(deadline):
                break
            self.prices = np.maximum([row.dual_value() for row in self._shapes], 0) * scale
            gains, patterns = self.profits()
            for node, row in self._nodes.items():
                gains[node] += row.dual_value() * scale
            nodes = np.argsort(-gains.max(axis=1), kind="stable")[:batch]
            totals = np.argsort(-gains.max(axis=0), kind="stable")[:batch]
            cells = [
                *zip(nodes.tolist(), gains[nodes].argmax(axis=1).tolist(), strict=True),
                *zip(gains[:, totals].argmax(axis=0).tolist(), totals.tolist(), strict=True),
            ]
            fresh = [(n, int(patterns[t])) for n, t in cells if gains[n, t] > TOLERANCE * scale]
            if self.columns.keys() >= set(fresh):
                break
            for column in fresh:
                if not deadline.expired:
                    self.add(column)
        return self
