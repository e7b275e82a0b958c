"""Choosing which asks share which node: follow the prices, and solve the last few asks as whole numbers."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.in_turn import play
from preemption_planner.solver.joint.packing.estimates import Estimates
from preemption_planner.solver.joint.packing.one_node import queue_demands, victims_on
from preemption_planner.solver.joint.packing.pricing import Column, Master
from preemption_planner.solver.joint.problem import Assignment

# Asks that are kept back for the integer program, the columns that it gets, and its search nodes.
ENDGAME = 24
MOST_COLUMNS = 800
MOST_BRANCHES = 50
# In all rounds but the last few, a node that proves dearer than its estimate is priced anew.
ROUNDS, LENIENT_ROUNDS = 12, 3
# Fresh starts, each knowing which nodes disappointed the ones before.
DIVES = 6


class Packing:
    def __init__(self, estimates: Estimates, spared: list[int], deadline: Deadline) -> None:
        self.estimates, self.patterns, self.deadline = estimates, estimates.patterns, deadline
        self.joint, self.spared = self.patterns.joint, spared
        # By node and total, what turns have cost beyond the estimate; and that with the used nodes closed.
        self.learnt = np.zeros_like(estimates.cost)
        self.extra = self.learnt.copy()
        self._mispriced = 0

    def assignment(self, start: Assignment, asks: Sequence[Ask]) -> Assignment:
        """`start` with as many of the asks as it finds room for. It is legal, but gangs may be incomplete."""
        best, level, columns = start, self.estimates.level, list[Column]()
        for _ in range(DIVES):
            self.extra, self._mispriced = self.learnt.copy(), 0
            master = Master(self.estimates, asks, self.extra).relax(columns, self.deadline.part(0.5))
            columns = list(master.chosen)
            if best is not start and level and all(ask.id in best.placements for ask in asks):
                paid = self.estimates.paid(best.rows[len(start.rows) :])
                if paid <= self.estimates.rounded(np.array(master.cost)) * (1 + 1e-4):
                    break
            best = self.joint.best(best, self._dive(start, asks, master))
            if not self._mispriced or self.deadline.expired:
                break
        return best

    def _dive(self, assignment: Assignment, left: Sequence[Ask], master: Master) -> Assignment:
        for rounds_left in range(ROUNDS, 0, -1):
            turns = [
                partial(self._turn, column, sharers, strict=rounds_left > LENIENT_ROUNDS)
                for column, sharers in self._manned(self._sure(master) or self._solved(master, left), left)
            ]
            assignment = play(self.joint, assignment, turns, self.deadline, whole_gangs=False)
            left = [ask for ask in left if ask.id not in assignment.placements]
            if not turns or not left or self.deadline.expired:
                break
            master = Master(self.estimates, left, self.extra).relax(master.chosen, self.deadline.part(0.5))
        return assignment

    def _sure(self, master: Master) -> list[Column]:
        """The columns that the relaxation takes whole, the most profitable first, short of the endgame."""
        gains = master.profits()[0].max(axis=1, initial=0)
        whole = sorted((c for c, value in master.chosen.items() if value > 0.999), key=lambda c: -gains[c[0]])
        placed = np.cumsum([self.patterns.counts[pattern].sum() for _, pattern in whole])
        if master.wanted.sum() <= 2 * ENDGAME:
            return []
        sure = whole[: int(np.searchsorted(placed, master.wanted.sum() - ENDGAME, side="right"))]
        return sure if len(sure) > 2 else []

    def _solved(self, relaxed: Master, asks: Sequence[Ask]) -> list[Column]:
        """The best choice among the columns that lose least at the relaxation's prices."""
        if not relaxed.chosen:
            return []
        gains, patterns = relaxed.profits()
        best = np.maximum(gains.max(axis=1, keepdims=True), 0)
        regret = (best * 0.999 - gains) / self.estimates.dearest
        # Each total keeps a few nodes, so that whatever is left over has a home, and none keeps too many.
        nodes = np.argsort(regret, axis=0, kind="stable")[: len(asks)]
        order = np.take_along_axis(regret, nodes, 0) + np.arange(len(nodes))[:, None] * 1e-4
        order[:2, self.patterns.counts[patterns].sum(axis=1) == 1] -= 1e9
        cells = np.argsort(order, axis=None, kind="stable")[: min(MOST_COLUMNS, np.isfinite(order).sum())]
        near = zip(nodes.ravel()[cells].tolist(), patterns[cells % len(patterns)].tolist(), strict=True)
        master = Master(self.estimates, asks, self.extra, whole=True)
        for column in (*relaxed.chosen, *near):
            if not self.deadline.expired:
                master.add(column)
        master.solver.SetSolverSpecificParametersAsString(
            f"limits/totalnodes = {MOST_BRANCHES}\nmisc/catchctrlc = FALSE"
        )
        master.solve(self.deadline.part(0.5))
        return list(master.chosen or (c for c, value in relaxed.chosen.items() if value > 0.501))

    def _manned(self, columns: Sequence[Column], asks: Sequence[Ask]) -> list[tuple[Column, list[Ask]]]:
        """Each column with the most urgent asks of its shapes that are left and may use its node."""
        waiting: list[list[Ask]] = [[] for _ in self.patterns.shapes]
        for ask in asks:
            waiting[self.patterns.shape_of[ask.id]].append(ask)
        manned = []
        for node, pattern in columns:
            sharers = []
            for line, count in zip(waiting, self.patterns.counts[pattern].tolist(), strict=True):
                for _ in range(count):
                    able = (n for n, ask in enumerate(line) if self.joint.class_of[ask.id].nodes[node])
                    sharers += [] if (number := next(able, None)) is None else [line.pop(number)]
            manned.append(((node, pattern), sharers))
        return manned

    def _turn(
        self, column: Column, asks: list[Ask], state: ClusterState, so_far: Assignment, *, strict: bool
    ) -> Assignment | None:
        (node, pattern), level = column, self.estimates.level
        total = self.patterns.total_of[pattern]
        self.extra[node] = np.inf
        if not asks:
            return None
        step = victims_on(
            self.estimates, (node, total), asks, self.spared, state, so_far, self.deadline, exact=True
        )
        extra = np.inf if step is None else 0.0
        # Room under a max is the same wherever the asks go, so another node would do no better.
        if step and level and strict and not queue_demands(state, asks):
            extra = self.estimates.paid(step.rows) - self.estimates.cost[node, total]
            extra += self.estimates.dearest * (not self.patterns.pool[list(step.rows)].all())
        if extra <= self.learnt[node, total] + 1e-6 * self.estimates.dearest:
            return step
        self._mispriced += 1
        # What spoils one total, a floor or a gang, is likely to spoil those that are no smaller.
        larger = (self.patterns.totals >= self.patterns.totals[total]).all(axis=1)
        self.learnt[node, larger] = np.maximum(self.learnt[node, larger], extra)
        self.extra[node] = self.learnt[node]
        return None
