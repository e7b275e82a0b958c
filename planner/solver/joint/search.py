"""The best plan for many asks: pack, take turns, solve exactly where that is possible, then improve."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.rules.cost import FLAGS, FRACTIONAL, Key, padded
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.admission import Admission, Cut
from preemption_planner.solver.joint.exact.model import improve
from preemption_planner.solver.joint.exact.scope import Scope, everything
from preemption_planner.solver.joint.in_turn import in_turn
from preemption_planner.solver.joint.neighbourhoods import Neighbourhoods
from preemption_planner.solver.joint.packing.heuristic import PackingHeuristic
from preemption_planner.solver.joint.problem import Assignment, JointProblem

# Sizes of the whole model: up to the first it is tried at once, and past the second never built.
SMALL, LARGE = 400, 3000
FIRST_WORK, TIE_WORK = 0.5, 0.3
# Neighbourhoods in a row without gain, after which the whole model gets the rest of the time.
PATIENCE = 12
# One ask in this many shows how long taking turns would last.
SAMPLE_STEP = 40
MOST_CUTS, MOST_ATTEMPTS, MOST_CEILINGS = 4, 3, 3


class JointSearch:
    def __init__(self, joint: JointProblem, deadline: Deadline, start: Assignment | None = None) -> None:
        self.joint, self.deadline, self.assignment = joint, deadline, start or Assignment()
        self._placeable = joint.line
        # Lower bounds: on `JointProblem.unplaced`, and on the cost of plans that leave out so many.
        self._unplaced = tuple(0 for _ in joint.ranks)
        self._cost_bounds: dict[tuple[int, ...], Key] = {}
        self._exact = False
        # The level of cost that packing minimises.
        own = (name for name in joint.cost_function.levels if name in (*FRACTIONAL, "apps", "victims"))
        self._level = next(own, None)

    @property
    def most_placeable(self) -> int:
        """No plan that ranks as high as the assignment places more."""
        unplaced = self.joint.unplaced(self.assignment.placements)
        if self._places_most:
            return len(self.assignment.placements)
        # The bound is lexicographic, so it says nothing past the first priority that it leaves open.
        first_open = next(n for n, figure in enumerate(unplaced) if figure > self._unplaced[n])
        return min(len(self._placeable), len(self.joint.asks) - sum(self._unplaced[1 : first_open + 1]))

    @property
    def _places_most(self) -> bool:
        return self._exact or self.joint.unplaced(self.assignment.placements) <= self._unplaced

    @property
    def cost_bound(self) -> Key:
        """For plans that start as many asks of each priority as the assignment."""
        known = self._cost_bounds.get(self.joint.unplaced(self.assignment.placements), ())
        levels, cost = self.joint.cost_function.levels, self.joint.cost_function.key(self.assignment.rows)
        bound = min(max(known, padded(levels, ())), cost)
        # After a level that is still open, the solver's figures can pass the plan's own, which misleads.
        passing = next((n for n, figure in enumerate(bound) if figure > cost[n]), len(bound))
        return (*bound[:passing], *padded(levels, ())[passing:])

    @property
    def proven(self) -> bool:
        return self._exact or (
            self._places_most and self.cost_bound >= self.joint.cost_function.key(self.assignment.rows)
        )

    @property
    def _over(self) -> bool:
        return self.deadline.expired or self.proven

    def run(self) -> "JointSearch":
        joint = self.joint
        with suppress(TimeoutError):
            self._rule_out_hopeless()
            scope = everything(joint, LARGE)
            early = not joint.objective or (scope is not None and scope.size <= SMALL)
            if early:
                self._one_by_one(1 if joint.objective or joint.waived else 0.5)
            if scope and scope.size <= SMALL:
                self._solve(scope, FIRST_WORK)
            packer = PackingHeuristic(joint, self._placeable)
            if early:
                self._pack(packer, self.deadline)
            else:
                self._pack_and_take_turns(packer)
            self._improve(PATIENCE if scope else math.inf)
            if scope:
                self._solve(scope, math.inf)
                self._break_ties(scope)
        self.assignment = joint.oldest_first(self.assignment)
        return self

    def _rule_out_hopeless(self) -> None:
        for ask_class in self.joint.classes:
            self.deadline.check()
            ask_class.nodes.any()
        classes = set(self.joint.placeable)
        self._placeable = [ask for ask in self._placeable if self.joint.class_of[ask.id] in classes]
        self._unplaced = self.joint.unplaced({ask.id for ask in self._placeable})

    def _offer(self, assignment: Assignment | None) -> None:
        if assignment is not None:
            self.assignment = self.joint.best(self.assignment, assignment)

    def _raise_cost_bound(self, unplaced: tuple[int, ...], bound: Key) -> None:
        self._cost_bounds[unplaced] = max(self._cost_bounds.get(unplaced, ()), bound)

    def _one_by_one(self, part: float) -> None:
        if not self._over:
            self._offer(
                in_turn(self.joint, Assignment(), self.deadline.part(part), ties=bool(self.joint.objective))
            )

    def _turns_could_finish(self) -> bool:
        """Whether a sample of the asks gets its turns within its part of the time."""
        sample = self._placeable[:: min(SAMPLE_STEP, max(1, len(self._placeable) // 3))]
        deadline = self.deadline.part(len(sample) / len(self._placeable))
        in_turn(self.joint, Assignment(), deadline, among=sample, ties=True)
        return not deadline.expired

    @property
    def _packable(self) -> bool:
        return not (self._over or self.joint.waived) and any(ask.resources for ask in self._placeable)

    def _pack_and_take_turns(self, packer: PackingHeuristic) -> None:
        """Packing may prove its plan and make turns needless, but must not use up the time that they need."""
        part, level = 0.5, self._level
        if self._packable:
            clean = packer.unflagged(level)
            self._offer(self._whole_gangs(packer, self._placeable, level, clean, self.deadline, quick=True))
        if self._packable and not self._turns_could_finish():
            part = 1
        unhurried = self._pack(packer, self.deadline.part(part))
        self._one_by_one(1 if part < 1 else 0.5)
        if not unhurried:
            self._pack(packer, self.deadline.part(0.6))

    def _admitted(self, packer: PackingHeuristic, deadline: Deadline) -> Sequence[Ask]:
        """The most asks that sums and prices do not rule out."""
        admission, asks = Admission(self.joint), self._placeable
        cut: Cut | None = None
        with suppress(TimeoutError):
            for _ in range(MOST_CUTS):
                passed, bound = admission.best(cut, deadline)
                asks, self._unplaced = asks if passed is None else passed, max(self._unplaced, bound)
                if self._places_most or admission.is_roomy(asks) or not (cut := packer.cut(asks, deadline)):
                    break
        return asks

    def _pack(self, packer: PackingHeuristic, deadline: Deadline) -> bool:
        """Whether it had time to spare."""
        if not self._packable or deadline.expired:
            return not deadline.expired
        level, ample = self._level, deadline.part(0.6)
        with suppress(TimeoutError):
            asks, clean = self._admitted(packer, deadline.part(0.3)), packer.unflagged(level)
            pools = [clean] if (clean == packer.pool).all() else [clean, packer.pool]
            for pool in pools:
                if not self._over and (pool is clean or not self._places_most):
                    self._offer(self._whole_gangs(packer, asks, level, pool, deadline.part(0.85)))
            if "top_priority" in self.joint.cost_function.levels and self._places_most:
                self._lower_the_top_priority(packer, clean, deadline)
            if not self._over and not self._places_most:
                self._offer(in_turn(self.joint, self.assignment, deadline.part(0.5)))
            self._certify(packer, level, deadline.part(0.6))
        return not ample.expired

    def _whole_gangs(
        self,
        packer: PackingHeuristic,
        asks: Sequence[Ask],
        level: str | None,
        pool: Mask,
        deadline: Deadline,
        *,
        quick: bool = False,
    ) -> Assignment | None:
        """Pack, and pack again without the less urgent half of the gangs that were left incomplete."""
        for attempts_left in reversed(range(MOST_ATTEMPTS)):
            assignment = packer.assignment(asks, level, pool, deadline, quick=quick)
            begun = {self.joint.state.asks[key].gang_key for key in assignment.placements} - {None}
            split = list(dict.fromkeys(a.gang_key for a in asks if a.id not in assignment.placements))
            if not (split := [gang for gang in split if gang in begun]):
                return assignment
            self._offer(self.joint.without_gangs(assignment, split))
            dropped = set(split[len(split) // 2 if attempts_left > 1 else 0 :])
            asks = [ask for ask in asks if ask.gang_key not in dropped]
        return None

    def _lower_the_top_priority(self, packer: PackingHeuristic, clean: Mask, deadline: Deadline) -> None:
        """Bisect on the highest priority that the victims may have."""
        joint, priority = self.joint, self.joint.state.table.priority
        asks = [ask for ask in self._placeable if ask.id in self.assignment.placements]
        ceilings = np.unique(priority[clean])
        for _ in range(MOST_CEILINGS):
            ceilings = ceilings[
                ceilings < int(joint.cost_function.figure("top_priority", self.assignment.rows))
            ]
            if not len(ceilings) or self._over or deadline.expired:
                return
            ceiling = ceilings[(len(ceilings) - 1) // 2]
            self._offer(
                self._whole_gangs(packer, asks, "victims", clean & (priority <= ceiling), deadline.part(0.85))
            )
            if joint.cost_function.figure("top_priority", self.assignment.rows) > ceiling:
                ceilings = ceilings[ceilings > ceiling]

    def _certify(self, packer: PackingHeuristic, level: str | None, deadline: Deadline) -> None:
        """Bound the first flag that the assignment pays on, or else the level that it was packed for."""
        joint, placed, levels = self.joint, self.assignment.placements, self.joint.cost_function.levels
        if level is None or self._over or not self.assignment.rows:
            return
        cost = zip(levels, joint.cost_function.key(self.assignment.rows), strict=True)
        level = next((name for name, figure in cost if name in FLAGS and figure), level)
        pool, figures = packer.unflagged(level), list(padded(levels, ()))
        top = levels.index("top_priority") if "top_priority" in levels and level == "victims" else None
        if top is not None and pool.any():
            # A plan with any other victim is dearer on the level before.
            lowest = joint.state.table.priority[pool].min()
            pool, figures[top] = pool & (joint.state.table.priority == lowest), int(lowest)
        asks = [ask for ask in self._placeable if ask.id in placed]
        least = packer.certificate(level, pool, asks, deadline).least_cost(placed)
        if least > 0:
            figures[levels.index(level)] = least
            self._raise_cost_bound(joint.unplaced(placed), tuple(figures))

    def _solve(self, scope: Scope, work: float) -> None:
        if self._over:
            return
        found = improve(self.joint, scope, self.assignment, self.deadline, work=work)
        self._offer(found.assignment)
        self._exact = found.finished and found.assignment is not None
        if found.bound:
            classes = len(self.joint.ranks)
            unplaced = tuple(int(figure) for figure in found.bound[:classes])
            self._unplaced = max(self._unplaced, unplaced)
            self._raise_cost_bound(unplaced, found.bound[classes:])

    def _improve(self, patience: float) -> None:
        neighbourhoods, idle = Neighbourhoods(self.joint), 0
        while idle < patience and not self._over:
            before = self.joint.key(self.assignment)
            self.assignment = neighbourhoods.step(self.assignment, self.deadline)
            idle = 0 if self.joint.key(self.assignment) < before else idle + 1

    def _break_ties(self, scope: Scope) -> None:
        joint, assignment = self.joint, self.assignment
        undecided = (
            assignment.rows or joint.state.reservations or len(assignment.placements) < len(self._placeable)
        )
        if assignment.placements and undecided and joint.objective and scope.size <= SMALL and self.proven:
            found = improve(joint, scope, assignment, self.deadline, work=TIE_WORK, ties=True).assignment
            self.assignment = joint.best(*sorted(filter(None, [found, assignment]), key=joint.tie_key))
