"""First drafts by packing, and the bounds that their prices prove."""

import math
from collections.abc import Sequence

import numpy as np

from preemption_planner.models.columns import Mask
from preemption_planner.models.entries import Ask
from preemption_planner.rules.cost import FLAGS
from preemption_planner.solver.clock import Clock
from preemption_planner.together.admission import Cut
from preemption_planner.together.brief import Brief, Draft
from preemption_planner.together.estimates import Estimates
from preemption_planner.together.first_fit import first_fit
from preemption_planner.together.in_turn import in_turn, settled
from preemption_planner.together.packing import Packing
from preemption_planner.together.patterns import Group, Patterns, overlapping
from preemption_planner.together.pricing import Certificate, Master

# Fewer asks than this are placed in turn.
FEWEST_PACKED = 3
CUT_STEPS = 10**6


class Drafter:
    """`hopeful` are all the asks that some plan might place, most urgent first."""

    def __init__(self, brief: Brief, hopeful: Sequence[Ask]) -> None:
        self.brief, self.hopeful, self.pool = brief, hopeful, brief.pool(brief.hopeful)
        self._estimates: dict[tuple[str | None, bytes], Estimates] = {}

    def unflagged(self, level: str | None) -> Mask:
        """The candidates that cost nothing on the flags before a level."""
        tariff = self.brief.tariff
        earlier = tariff.levels[: tariff.levels.index(level)] if level else ()
        clean = [tariff.column(name) == 0 for name in earlier if name in FLAGS]
        return np.logical_and.reduce([self.pool, *clean])  # type: ignore[no-any-return]

    def _of_all(self, level: str | None, pool: Mask, clock: Clock) -> Estimates:
        if (key := (level, pool.tobytes())) not in self._estimates:
            patterns = Patterns(self.brief, self.brief.ledger, self.hopeful, pool, clock)
            self._estimates[key] = Estimates(patterns, level, clock)
        return self._estimates[key]

    def certificate(self, level: str | None, pool: Mask, asks: Sequence[Ask], clock: Clock) -> Certificate:
        """For plans whose victims are in `pool`. It is sharpest for those that place `asks`."""
        estimates = self._of_all(level, pool, clock)
        master = Master(estimates, asks)
        return Certificate(
            estimates, (master.relax((), clock) if estimates.patterns.complete else master).prices
        )

    def cut(self, asks: Sequence[Ask], clock: Clock) -> Cut | None:
        """Proof that the nodes cannot hold all these asks at once, if the prices give one."""
        proof = self.certificate(None, self.pool, asks, clock)
        if not proof.prices.any() or proof.profit == math.inf:
            return None
        scale = CUT_STEPS / proof.prices.max()
        weights = {kind: int(proof.price_of(kind.ask.id) * scale) for kind in self.brief.hopeful}
        cut = Cut(weights, math.floor(proof.profit * scale))
        return cut if sum(weights[self.brief.kind_of[ask.id]] for ask in asks) > cut.most else None

    def draft(
        self, asks: Sequence[Ask], level: str | None, pool: Mask, clock: Clock, *, quick: bool = False
    ) -> Draft:
        """Asks with nearly the same candidates are packed together. Gangs may be left incomplete.

        A `quick` draft is only a first fit.
        """
        brief, draft, waiting, started = self.brief, Draft(), len(asks), set[str]()
        for family in overlapping(brief, asks, lambda kind: kind.takeable & pool):
            share = clock.part(min(1, 1.5 * len(family.asks) / waiting))
            waiting -= len(family.asks)
            started |= {ask.app for ask in family.asks}
            spared = brief.rows_of_apps(started)
            family.mask[spared] = False
            estimates = self._estimated(draft, family, level, share)
            packing = share.part(0.85)
            if estimates and not quick:
                draft = Packing(estimates, spared, packing).draft(draft, family.asks)
            if estimates and (quick or packing.expired):
                draft = first_fit(estimates, draft, family.asks, spared, share)
            if not (estimates and quick):
                draft = in_turn(brief, draft, clock, among=family.asks)
        return draft

    def _estimated(self, draft: Draft, family: Group, level: str | None, clock: Clock) -> Estimates | None:
        """None if the family is not worth packing, or time is short."""
        if len(family.asks) < FEWEST_PACKED or not any(ask.resources for ask in family.asks):
            return None
        try:
            if len(family.asks) == len(self.hopeful):
                return self._of_all(level, family.mask, clock.part(0.6))
            ledger = settled(self.brief.ledger, draft)
            patterns = Patterns(self.brief, ledger, family.asks, family.mask & ledger.live, clock.part(0.3))
            return Estimates(patterns, level, clock.part(0.4))
        except TimeoutError:
            return None
