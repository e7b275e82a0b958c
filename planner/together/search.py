"""The best plan for many asks: pack, take turns, solve exactly where that is possible, then improve."""

import math
from contextlib import suppress

from preemption_planner.rules.cost import FLAGS, FRACTIONAL, Key
from preemption_planner.solver.clock import Clock
from preemption_planner.solver.model import padded
from preemption_planner.together.brief import Brief, Draft
from preemption_planner.together.in_turn import in_turn
from preemption_planner.together.model import improve
from preemption_planner.together.neighbourhoods import Neighbourhoods
from preemption_planner.together.packing import Packing
from preemption_planner.together.scope import Scope, everything

# Sizes of the whole model: up to the first it is tried at once, and past the second never built.
SMALL, LARGE = 400, 3000
FIRST_WORK, TIE_WORK = 0.5, 0.3
# Neighbourhoods in a row without gain, after which the whole model gets the rest of the time.
PATIENCE = 12


class Together:
    """`bound` is a lower bound on `Brief.key` over all legal plans."""

    def __init__(self, brief: Brief, clock: Clock, start: Draft | None = None) -> None:
        self.brief, self.clock, self.draft = brief, clock, start or Draft()
        self._hopeful = [ask for turn in brief.turns({}) for ask in turn]
        self._unplaced = tuple(0 for _ in brief.classes)
        self._cost_bounds: dict[tuple[int, ...], Key] = {}
        self._exact = False
        self._packings: dict[str, Packing] = {}

    @property
    def most_placeable(self) -> int:
        return len(self.draft.placements) if self._places_most else len(self._hopeful)

    @property
    def _places_most(self) -> bool:
        return self._exact or self.brief.unplaced(self.draft.placements) <= self._unplaced

    @property
    def cost_bound(self) -> Key:
        """For plans that start as many asks of each priority as the draft."""
        levels = self.brief.tariff.levels
        known = [self._cost_bounds.get(self.brief.unplaced(self.draft.placements), ()), padded(levels, ())]
        cost = self.brief.tariff.key(self.draft.rows)
        for level, packing in self._packings.items():
            # A packing's bound assumes no cost on the flags before its level.
            if not any(
                figure
                for name, figure in zip(levels[: levels.index(level)], cost, strict=False)
                if name in FLAGS
            ):
                figures = list(padded(levels, ()))
                figures[levels.index(level)] = packing.bound(self.draft)
                known.append(tuple(figures))
        return min(max(known), cost)

    @property
    def proven(self) -> bool:
        return self._exact or (
            self._places_most and self.cost_bound >= self.brief.tariff.key(self.draft.rows)
        )

    @property
    def _over(self) -> bool:
        return self.clock.expired or self.proven

    def run(self) -> "Together":
        brief, scope = self.brief, None
        with suppress(TimeoutError):
            self._rule_out_hopeless()
            if sum(int(kind.nodes.sum()) for kind in brief.hopeful) <= LARGE:
                scope = everything(brief)
                scope = scope if scope.size <= LARGE else None
            small = scope is not None and scope.size <= SMALL
            if not small:
                self._pack()
            if not self._over:
                self._offer(in_turn(brief, Draft(), self.clock))
            if scope and small:
                self._solve(scope, FIRST_WORK)
                self._pack()
            self._bound_flags()
            self._improve(PATIENCE if scope else math.inf)
            if scope:
                self._solve(scope, math.inf)
                self._break_ties(scope)
        self.draft = brief.oldest_first(self.draft)
        return self

    def _rule_out_hopeless(self) -> None:
        for kind in self.brief.kinds:
            if self.clock.expired:
                raise TimeoutError
            kind.nodes.any()
        kinds = set(self.brief.hopeful)
        self._hopeful = [ask for ask in self._hopeful if self.brief.kind_of[ask.id] in kinds]
        self._unplaced = self.brief.unplaced({ask.id: ask for ask in self._hopeful})

    def _offer(self, draft: Draft | None) -> None:
        if draft is not None:
            self.draft = self.brief.best(self.draft, draft)

    def _packing(self, level: str) -> Packing | None:
        if not self._over and not self.brief.waived and any(ask.resources for ask in self._hopeful):
            with suppress(TimeoutError):
                self._packings[level] = Packing(self.brief, self._hopeful, level, self.clock.part(0.4))
        return self._packings.get(level)

    def _pack(self) -> None:
        levels = self.brief.tariff.levels
        if levels and (packing := self._packing(next((n for n in levels if n in FRACTIONAL), "victims"))):
            self._offer(in_turn(self.brief, packing.draft(self.clock.part(0.6)), self.clock))

    def _bound_flags(self) -> None:
        cost = zip(self.brief.tariff.levels, self.brief.tariff.key(self.draft.rows), strict=True)
        if level := next((name for name, figure in cost if name in FLAGS and figure), None):
            self._packing(level)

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
            self._cost_bounds[unplaced] = max(self._cost_bounds.get(unplaced, ()), found.bound[classes:])

    def _improve(self, patience: float) -> None:
        neighbourhoods, idle = Neighbourhoods(self.brief), 0
        while idle < patience and not self._over:
            before = self.brief.key(self.draft)
            self.draft = neighbourhoods.step(self.draft, self.clock)
            idle = 0 if self.brief.key(self.draft) < before else idle + 1

    def _break_ties(self, scope: Scope) -> None:
        brief, draft = self.brief, self.draft
        undecided = draft.rows or 0 < len(draft.placements) < len(self._hopeful)
        if undecided and brief.objective and scope.size <= SMALL and self.proven:
            found = improve(brief, scope, draft, self.clock, work=TIE_WORK, ties=True).draft
            self.draft = brief.best(
                *sorted(filter(None, [found, draft]), key=lambda d: brief.tariff.tie_key(d.rows))
            )
