"""First assignments by packing, and the bounds that their prices prove."""

import math
from collections.abc import Sequence

import numpy as np

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.rules.cost import FLAGS
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.admission import Cut
from preemption_planner.solver.joint.in_turn import in_turn, settle
from preemption_planner.solver.joint.packing.diving import Packing
from preemption_planner.solver.joint.packing.estimates import Estimates
from preemption_planner.solver.joint.packing.first_fit import first_fit
from preemption_planner.solver.joint.packing.patterns import Group, Patterns, overlapping
from preemption_planner.solver.joint.packing.pricing import Certificate, Master
from preemption_planner.solver.joint.problem import Assignment, JointProblem

# Fewer asks than this are placed in turn.
FEWEST_PACKED = 3
CUT_STEPS = 10**6


class PackingHeuristic:
    """`placeable` are all the asks that some plan might place, most urgent first."""

    def __init__(self, joint: JointProblem, placeable: Sequence[Ask]) -> None:
        self.joint, self.placeable, self.pool = joint, placeable, joint.pool(joint.placeable)
        self._estimates: dict[tuple[str | None, bytes], Estimates] = {}

    def unflagged(self, level: str | None) -> Mask:
        """The candidates that cost nothing on the flags before a level."""
        cost_function = self.joint.cost_function
        earlier = cost_function.levels[: cost_function.levels.index(level)] if level else ()
        clean = [cost_function.column(name) == 0 for name in earlier if name in FLAGS]
        return np.logical_and.reduce([self.pool, *clean])  # type: ignore[no-any-return]

    def _of_all(self, level: str | None, pool: Mask, deadline: Deadline) -> Estimates:
        if (key := (level, pool.tobytes())) not in self._estimates:
            patterns = Patterns(self.joint, self.joint.state, self.placeable, pool, deadline)
            self._estimates[key] = Estimates(patterns, level, deadline)
        return self._estimates[key]

    def certificate(
        self, level: str | None, pool: Mask, asks: Sequence[Ask], deadline: Deadline
    ) -> Certificate:
        """For plans whose victims are in `pool`. It is sharpest for those that place `asks`."""
        estimates = self._of_all(level, pool, deadline)
        master = Master(estimates, asks)
        return Certificate(
            estimates, (master.relax((), deadline) if estimates.patterns.complete else master).prices
        )

    def cut(self, asks: Sequence[Ask], deadline: Deadline) -> Cut | None:
        """Proof that the nodes cannot hold all these asks at once, if the prices give one."""
        proof = self.certificate(None, self.pool, asks, deadline)
        if not proof.prices.any() or proof.profit == math.inf:
            return None
        scale = CUT_STEPS / proof.prices.max()
        weights = {kind: int(proof.price_of(kind.ask.id) * scale) for kind in self.joint.placeable}
        cut = Cut(weights, math.floor(proof.profit * scale))
        return cut if sum(weights[self.joint.class_of[ask.id]] for ask in asks) > cut.most else None

    def assignment(
        self, asks: Sequence[Ask], level: str | None, pool: Mask, deadline: Deadline, *, quick: bool = False
    ) -> Assignment:
        """Asks with nearly the same candidates are packed together. Gangs may be left incomplete.

        A `quick` assignment is only a first fit.
        """
        joint, assignment, waiting, started = self.joint, Assignment(), len(asks), set[str]()
        for family in overlapping(joint, asks, lambda kind: kind.takeable & pool):
            share = deadline.part(min(1, 1.5 * len(family.asks) / waiting))
            waiting -= len(family.asks)
            started |= {ask.app for ask in family.asks}
            spared = joint.rows_of_apps(started)
            family.mask[spared] = False
            estimates = self._estimated(assignment, family, level, share)
            packing = share.part(0.85)
            if estimates and not quick:
                assignment = Packing(estimates, spared, packing).assignment(assignment, family.asks)
            if estimates and (quick or packing.expired):
                assignment = first_fit(estimates, assignment, family.asks, spared, share)
            if not (estimates and quick):
                assignment = in_turn(joint, assignment, deadline, among=family.asks)
        return assignment

    def _estimated(
        self, assignment: Assignment, family: Group, level: str | None, deadline: Deadline
    ) -> Estimates | None:
        """None if the family is not worth packing, or time is short."""
        if len(family.asks) < FEWEST_PACKED or not any(ask.resources for ask in family.asks):
            return None
        try:
            if len(family.asks) == len(self.placeable):
                return self._of_all(level, family.mask, deadline.part(0.6))
            state = settle(self.joint.state.copy(), assignment)
            patterns = Patterns(self.joint, state, family.asks, family.mask & state.live, deadline.part(0.3))
            return Estimates(patterns, level, deadline.part(0.4))
        except TimeoutError:
            return None
