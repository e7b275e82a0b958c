"""Lower bounds from the master problem, one level of a plan's key at a time.

A bound is worked out from the prices alone and holds for any, so the linear solver is no part of the proof.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from preemption_planner.models.index.arrays import Mask
from preemption_planner.rules.cost import FLAGS, FRACTIONAL, NO_PRIORITY, Key
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.exact.model import Cut
from preemption_planner.solver.joint.patterns.diving import Dive, patterns_of
from preemption_planner.solver.joint.patterns.generation import Certificate, ColumnGeneration, NamedPrices
from preemption_planner.solver.joint.patterns.layout import Layout
from preemption_planner.solver.joint.patterns.rows import Row, coupling_rows, unplaced_row, victim_weights
from preemption_planner.solver.joint.problem import Assignment, JointProblem

ROUNDS = 120
SCALES = (0.96, 0.85, 0.7, 0.5)


class Relaxation:
    """`patterns` gathers all that it meets, to start the next level from."""

    def __init__(self, joint: JointProblem, dive: Dive | None) -> None:
        self.joint, self.layout = joint, Layout(joint, relaxed=True)
        self.rows = coupling_rows(self.layout)
        self.patterns = dive.patterns if dive else []
        self.prices = dive.prices if dive else None

    def _level_row(self, level: int, figure: float | Fraction, pool: Mask) -> Row:
        """The row that says that a level is at most `figure`."""
        joint, rows = self.joint, np.flatnonzero(pool)
        if level < len(joint.ranks):
            return unplaced_row(joint, joint.ranks[level], int(figure))
        name = joint.cost_function.levels[level - len(joint.ranks)]
        return Row(name, float(figure), rows, victim_weights(joint, name, pool)[rows])

    def bound(self, plan: Assignment, level: int, deadline: Deadline) -> tuple[float, list[Cut]]:
        """On one level, for plans no worse than `plan` on each level before it; and cuts that they meet."""
        joint, layout, key = self.joint, self.layout, self.joint.key(plan)
        names, pool, caps = (*joint.ranks, *joint.cost_function.levels), joint.pool(joint.placeable), []
        priority = joint.state.table.priority
        for earlier, figure in enumerate(key[:level]):
            if names[earlier] == "top_priority":
                pool = pool & (priority <= int(figure))
            elif names[earlier] in FLAGS and not figure:
                pool = pool & (joint.cost_function.column(str(names[earlier])) == 0)
            elif names[earlier] not in FRACTIONAL:
                caps.append(self._level_row(earlier, figure, pool))
        if names[level] == "top_priority":
            # If every such plan needs a victim of the top priority, none has a lower one.
            rows = np.flatnonzero(pool & (priority >= int(key[level])))
            objective, goal = Row(level, 0, rows, np.ones(len(rows))), 1.0
        else:
            objective, goal = self._level_row(level, 0, pool), float(key[level])
        scale = (
            float(objective.weights.mean()) if names[level] in FRACTIONAL and objective.weights.any() else 1
        )
        objective, seeds = (
            replace(objective, weights=objective.weights / scale),
            [*patterns_of(layout, plan), *self.patterns],
        )
        master = ColumnGeneration(layout, [*self.rows, *caps], objective, layout.items_within(pool), seeds)

        def rounded(bound: float) -> float:
            safe = bound - 1e-6 * (1 + abs(bound))
            return safe * scale if names[level] in FRACTIONAL else math.ceil(safe)

        def is_enough(value: float, bound: float) -> bool:
            return rounded(bound) >= min(goal, rounded(value) * (1 - 0.002 * (names[level] in FRACTIONAL)))

        if self.prices and names[level] == "victims" and joint.objective == "victims":
            self._start_from_the_dive(master, self.prices, key, deadline)
        master.optimise(deadline, ROUNDS, is_enough)
        self.patterns = list(dict.fromkeys([*self.patterns, *master.chosen]))
        if master.best is None:
            return -math.inf, []
        least = max(0, rounded(master.best.bound))
        if names[level] == "top_priority":
            least = float(key[level]) if least else NO_PRIORITY
        return least, list(self._cuts(master, master.best))

    def _start_from_the_dive(
        self, master: ColumnGeneration, prices: NamedPrices, key: Key, deadline: Deadline
    ) -> None:
        """A little below the dive's prices few nodes make a profit, which gives a fair bound at once."""
        joint, (named, links) = self.joint, prices
        worth = np.array([named["shape", shape] for shape in range(len(self.layout.shapes))])
        for level, rank in enumerate(joint.ranks[1:], 1):
            named = named | {
                ("rank", rank): 10 * worth.max()
                if key[level] <= joint.least[level]
                else float(np.median(worth))
            }
        for scale in SCALES:
            before = master.best
            master.start_from({name: scale * price for name, price in named.items()}, scale * links)
            master.price(master.centre or master.prices, full=True)
            if (
                master.best is before
                or deadline.expired
                or (master.best and master.best.bound > 0.85 * scale * key[-1])
            ):
                return

    def _cuts(self, master: ColumnGeneration, proof: Certificate) -> Iterator[Cut]:
        """With these, the exact model's own linear relaxation is as strong as the master problem."""
        layout = self.layout
        for row in self.rows:
            if not row.variables:
                yield Cut(row.most, dict(zip(row.victims.tolist(), row.weights.tolist(), strict=True)))
        prices = {each: float(proof.prices.rows[shape]) for each, shape in layout.shape_of.items()}
        first_rows = layout.rows[np.unique(layout.item_of_row, return_index=True)[1]].tolist()
        gains: dict[int, dict[int, float]] = defaultdict(dict)
        for node, row, cost in zip(layout.node.tolist(), first_rows, proof.costs.tolist(), strict=True):
            gains[node][row] = -cost
        for node in range(len(layout.free)):
            yield Cut(float(proof.ceilings[node]), gains[node], node, prices)
        yield Cut(0, dict.fromkeys(layout.rows[~master.pool[layout.item_of_row]].tolist(), 1.0))
