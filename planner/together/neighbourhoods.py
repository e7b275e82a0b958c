"""Improving a draft by solving a few nodes at a time exactly."""

import numpy as np

from preemption_planner.models.columns import Ints
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import Problem, lacking_on
from preemption_planner.solver.clock import Clock
from preemption_planner.solver.supply import Supply
from preemption_planner.together.brief import Brief, Draft, Kind, keep_time
from preemption_planner.together.model import improve
from preemption_planner.together.scope import neighbourhood

WORK = 0.3
MOST_WAITING = 6


class Neighbourhoods:
    """Seeded, so the same drafts come in the same order however much time there is."""

    def __init__(self, brief: Brief) -> None:
        self.brief, self.rng = brief, np.random.default_rng(0)
        self.width = 3.0
        self._promising: dict[Kind, Ints] = {}

    def promising(self, kind: Kind, clock: Clock) -> Ints:
        """Its nodes, by what one ask would cost there at least."""
        if kind not in self._promising:
            keep_time(clock)
            ledger, size, nodes = self.brief.ledger, kind.ask.resources, np.flatnonzero(kind.nodes)
            problem = Problem(
                ledger, nodes, list(size), lacking_on(ledger, nodes, size), {Rule.PURPOSE: kind.takeable}
            )
            tariff = self.brief.tariff
            bounds = (
                Supply(problem, tariff).bounds(np.arange(len(nodes)), 0, tariff.levels, clock=clock)
                if size
                else nodes[:, None]
            )
            self._promising[kind] = nodes[np.lexsort([self.rng.random(len(nodes)), *bounds.T[::-1]])]
        return self._promising[kind]

    def _some(self, items: Ints, count: int) -> Ints:
        return self.rng.choice(items, min(count, len(items)), replace=False)

    def step(self, draft: Draft, clock: Clock) -> Draft:
        brief, rng, width = self.brief, self.rng, round(self.width)
        nodes = np.zeros(len(brief.ledger.nodes), np.bool_)
        used = np.array(sorted(set(draft.placements.values())), np.int64)
        nodes[self._some(used, width)] = True
        left = [kind for kind in brief.hopeful if any(ask.id not in draft.placements for ask in kind.asks)]
        # Urgent asks are tried more often, but not only they: some can never be placed.
        left.sort(key=lambda kind: (not kind.ask.required_node, -kind.rank))
        drawn = {int(len(left) * rng.random() ** 2) for _ in range(MOST_WAITING if left else 0)}
        waiting = [mate for number in sorted(drawn) for mate in brief.mates(left[number])]
        moving = [brief.kind_of[key] for key, node in draft.placements.items() if nodes[node]]
        kinds = list(dict.fromkeys([*waiting, *moving]))
        for number in rng.permutation(len(kinds))[: width + 1].tolist():
            kind = kinds[number]
            promising = self.promising(kind, clock)
            fresh = promising[~np.isin(promising, used)]
            wanted = len(kind.asks) if kind.ask.gang and kind in waiting else 1 + width // len(kinds)
            nodes[self._some(fresh[: 3 * (wanted + width)], wanted)] = True
        found = improve(brief, neighbourhood(brief, draft, nodes, waiting, rng), draft, clock, work=WORK)
        self.width = min(max(2, self.width * (1.1 if found.finished else 0.8)), 40)
        # A draft as good as the last is taken too, to move across plateaus.
        return brief.best(found.draft, draft) if found.draft else draft
