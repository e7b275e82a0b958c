"""The best plan for many asks: pack, take turns, solve exactly where that is possible, then improve."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from preemption_planner.models.columns import Mask
from preemption_planner.models.entries import Ask
from preemption_planner.rules.cost import FLAGS, FRACTIONAL, Key, padded
from preemption_planner.solver.clock import Clock
from preemption_planner.together.admission import Admission, Cut
from preemption_planner.together.brief import Brief, Draft, keep_time
from preemption_planner.together.drafting import Drafter
from preemption_planner.together.in_turn import in_turn
from preemption_planner.together.model import improve
from preemption_planner.together.neighbourhoods import Neighbourhoods
from preemption_planner.together.scope import Scope, everything

# Sizes of the whole model: up to the first it is tried at once, and past the second never built.
SMALL, LARGE = 400, 3000
FIRST_WORK, TIE_WORK = 0.5, 0.3
# Neighbourhoods in a row without gain, after which the whole model gets the rest of the time.
PATIENCE = 12
# One ask in this many shows how long taking turns would last.
SAMPLE_STEP = 40
MOST_CUTS, MOST_ATTEMPTS, MOST_CEILINGS = 4, 3, 3


class Together:
    def __init__(self, brief: Brief, clock: Clock, start: Draft | None = None) -> None:
        self.brief, self.clock, self.draft = brief, clock, start or Draft()
        self._hopeful = brief.line
        # Lower bounds: on `Brief.unplaced`, and on the cost of plans that leave out so many.
        self._unplaced = tuple(0 for _ in brief.classes)
        self._cost_bounds: dict[tuple[int, ...], Key] = {}
        self._exact = False
        # The level of cost that packing minimises.
        own = (name for name in brief.tariff.levels if name in (*FRACTIONAL, "apps", "victims"))
        self._level = next(own, None)

    @property
    def most_placeable(self) -> int:
        """No plan that ranks as high as the draft places more."""
        unplaced = self.brief.unplaced(self.draft.placements)
        if self._places_most:
            return len(self.draft.placements)
        # The bound is lexicographic, so it says nothing past the first priority that it leaves open.
        first_open = next(n for n, figure in enumerate(unplaced) if figure > self._unplaced[n])
        return min(len(self._hopeful), len(self.brief.asks) - sum(self._unplaced[1 : first_open + 1]))

    @property
    def _places_most(self) -> bool:
        return self._exact or self.brief.unplaced(self.draft.placements) <= self._unplaced

    @property
    def cost_bound(self) -> Key:
        """For plans that start as many asks of each priority as the draft."""
        known = self._cost_bounds.get(self.brief.unplaced(self.draft.placements), ())
        levels, cost = self.brief.tariff.levels, self.brief.tariff.key(self.draft.rows)
        bound = min(max(known, padded(levels, ())), cost)
        # After a level that is still open, the solver's figures can pass the draft's own, which misleads.
        passing = next((n for n, figure in enumerate(bound) if figure > cost[n]), len(bound))
        return (*bound[:passing], *padded(levels, ())[passing:])

    @property
    def proven(self) -> bool:
        return self._exact or (
            self._places_most and self.cost_bound >= self.brief.tariff.key(self.draft.rows)
        )

    @property
    def _over(self) -> bool:
        return self.clock.expired or self.proven

    def run(self) -> "Together":
        brief = self.brief
        with suppress(TimeoutError):
            self._rule_out_hopeless()
            scope = everything(brief, LARGE)
            early = not brief.objective or (scope is not None and scope.size <= SMALL)
            if early:
                self._one_by_one(1 if brief.objective or brief.waived else 0.5)
            if scope and scope.size <= SMALL:
                self._solve(scope, FIRST_WORK)
            drafter = Drafter(brief, self._hopeful)
            if early:
                self._pack(drafter, self.clock)
            else:
                self._pack_and_take_turns(drafter)
            self._improve(PATIENCE if scope else math.inf)
            if scope:
                self._solve(scope, math.inf)
                self._break_ties(scope)
        self.draft = brief.oldest_first(self.draft)
        return self

    def _rule_out_hopeless(self) -> None:
        for kind in self.brief.kinds:
            keep_time(self.clock)
            kind.nodes.any()
        kinds = set(self.brief.hopeful)
        self._hopeful = [ask for ask in self._hopeful if self.brief.kind_of[ask.id] in kinds]
        self._unplaced = self.brief.unplaced({ask.id for ask in self._hopeful})

    def _offer(self, draft: Draft | None) -> None:
        if draft is not None:
            self.draft = self.brief.best(self.draft, draft)

    def _raise_cost_bound(self, unplaced: tuple[int, ...], bound: Key) -> None:
        self._cost_bounds[unplaced] = max(self._cost_bounds.get(unplaced, ()), bound)

    def _one_by_one(self, part: float) -> None:
        if not self._over:
            self._offer(in_turn(self.brief, Draft(), self.clock.part(part), ties=bool(self.brief.objective)))

    def _turns_could_finish(self) -> bool:
        """Whether a sample of the asks gets its turns within its part of the time."""
        sample = self._hopeful[:: min(SAMPLE_STEP, max(1, len(self._hopeful) // 3))]
        clock = self.clock.part(len(sample) / len(self._hopeful))
        in_turn(self.brief, Draft(), clock, among=sample, ties=True)
        return not clock.expired

    @property
    def _packable(self) -> bool:
        return not (self._over or self.brief.waived) and any(ask.resources for ask in self._hopeful)

    def _pack_and_take_turns(self, drafter: Drafter) -> None:
        """Packing may prove its plan and make turns needless, but must not use up the time that they need."""
        part, level = 0.5, self._level
        if self._packable:
            clean = drafter.unflagged(level)
            self._offer(self._whole_gangs(drafter, self._hopeful, level, clean, self.clock, quick=True))
        if self._packable and not self._turns_could_finish():
            part = 1
        unhurried = self._pack(drafter, self.clock.part(part))
        self._one_by_one(1 if part < 1 else 0.5)
        if not unhurried:
            self._pack(drafter, self.clock.part(0.6))

    def _admitted(self, drafter: Drafter, clock: Clock) -> Sequence[Ask]:
        """The most asks that sums and prices do not rule out."""
        admission, asks = Admission(self.brief), self._hopeful
        cut: Cut | None = None
        with suppress(TimeoutError):
            for _ in range(MOST_CUTS):
                passed, bound = admission.best(cut, clock)
                asks, self._unplaced = asks if passed is None else passed, max(self._unplaced, bound)
                if self._places_most or admission.is_roomy(asks) or not (cut := drafter.cut(asks, clock)):
                    break
        return asks

    def _pack(self, drafter: Drafter, clock: Clock) -> bool:
        """Whether it had time to spare."""
        if not self._packable or clock.expired:
            return not clock.expired
        level, ample = self._level, clock.part(0.6)
        with suppress(TimeoutError):
            asks, clean = self._admitted(drafter, clock.part(0.3)), drafter.unflagged(level)
            pools = [clean] if (clean == drafter.pool).all() else [clean, drafter.pool]
            for pool in pools:
                if not self._over and (pool is clean or not self._places_most):
                    self._offer(self._whole_gangs(drafter, asks, level, pool, clock.part(0.85)))
            if "top_priority" in self.brief.tariff.levels and self._places_most:
                self._lower_the_top_priority(drafter, clean, clock)
            if not self._over and not self._places_most:
                self._offer(in_turn(self.brief, self.draft, clock.part(0.5)))
            self._certify(drafter, level, clock.part(0.6))
        return not ample.expired

    def _whole_gangs(
        self,
        drafter: Drafter,
        asks: Sequence[Ask],
        level: str | None,
        pool: Mask,
        clock: Clock,
        *,
        quick: bool = False,
    ) -> Draft | None:
        """Pack, and pack again without the less urgent half of the gangs that were left incomplete."""
        for attempts_left in reversed(range(MOST_ATTEMPTS)):
            draft = drafter.draft(asks, level, pool, clock, quick=quick)
            begun = {self.brief.ledger.asks[key].gang_key for key in draft.placements} - {None}
            split = list(dict.fromkeys(a.gang_key for a in asks if a.id not in draft.placements))
            if not (split := [gang for gang in split if gang in begun]):
                return draft
            self._offer(self.brief.without_gangs(draft, split))
            dropped = set(split[len(split) // 2 if attempts_left > 1 else 0 :])
            asks = [ask for ask in asks if ask.gang_key not in dropped]
        return None

    def _lower_the_top_priority(self, drafter: Drafter, clean: Mask, clock: Clock) -> None:
        """Bisect on the highest priority that the victims may have."""
        brief, priority = self.brief, self.brief.ledger.columns.priority
        asks = [ask for ask in self._hopeful if ask.id in self.draft.placements]
        ceilings = np.unique(priority[clean])
        for _ in range(MOST_CEILINGS):
            ceilings = ceilings[ceilings < int(brief.tariff.figure("top_priority", self.draft.rows))]
            if not len(ceilings) or self._over or clock.expired:
                return
            ceiling = ceilings[(len(ceilings) - 1) // 2]
            self._offer(
                self._whole_gangs(drafter, asks, "victims", clean & (priority <= ceiling), clock.part(0.85))
            )
            if brief.tariff.figure("top_priority", self.draft.rows) > ceiling:
                ceilings = ceilings[ceilings > ceiling]

    def _certify(self, drafter: Drafter, level: str | None, clock: Clock) -> None:
        """Bound the first flag that the draft pays on, or else the level that it was packed for."""
        brief, placed, levels = self.brief, self.draft.placements, self.brief.tariff.levels
        if level is None or self._over or not self.draft.rows:
            return
        cost = zip(levels, brief.tariff.key(self.draft.rows), strict=True)
        level = next((name for name, figure in cost if name in FLAGS and figure), level)
        pool, figures = drafter.unflagged(level), list(padded(levels, ()))
        top = levels.index("top_priority") if "top_priority" in levels and level == "victims" else None
        if top is not None and pool.any():
            # A plan with any other victim is dearer on the level before.
            lowest = brief.ledger.columns.priority[pool].min()
            pool, figures[top] = pool & (brief.ledger.columns.priority == lowest), int(lowest)
        asks = [ask for ask in self._hopeful if ask.id in placed]
        least = drafter.certificate(level, pool, asks, clock).least_cost(placed)
        if least > 0:
            figures[levels.index(level)] = least
            self._raise_cost_bound(brief.unplaced(placed), tuple(figures))

    def _solve(self, scope: Scope, work: float) -> None:
        if self._over:
            return
        found = improve(self.brief, scope, self.draft, self.clock, work=work)
        self._offer(found.draft)
        self._exact = found.finished and found.draft is not None
        if found.bound:
            classes = len(self.brief.classes)
            unplaced = tuple(int(figure) for figure in found.bound[:classes])
            self._unplaced = max(self._unplaced, unplaced)
            self._raise_cost_bound(unplaced, found.bound[classes:])

    def _improve(self, patience: float) -> None:
        neighbourhoods, idle = Neighbourhoods(self.brief), 0
        while idle < patience and not self._over:
            before = self.brief.key(self.draft)
            self.draft = neighbourhoods.step(self.draft, self.clock)
            idle = 0 if self.brief.key(self.draft) < before else idle + 1

    def _break_ties(self, scope: Scope) -> None:
        brief, draft = self.brief, self.draft
        undecided = draft.rows or brief.ledger.reservations or len(draft.placements) < len(self._hopeful)
        if draft.placements and undecided and brief.objective and scope.size <= SMALL and self.proven:
            found = improve(brief, scope, draft, self.clock, work=TIE_WORK, ties=True).draft
            self.draft = brief.best(*sorted(filter(None, [found, draft]), key=brief.tie_key))
