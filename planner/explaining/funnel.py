"""How many nodes and candidates each rule removes, taken in order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from preemption_planner.models.columns import Mask, summed
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import NO_NODE, Problem, lacking_on


@dataclass(frozen=True)
class Stage:
    """What is left after a rule. A node is left while its remaining candidates could free enough."""

    rule: Rule | None
    nodes: int
    candidates: int
    possible: bool


def relevant(problem: Problem) -> Mask:
    """Allocations that would help, if every rule allowed them."""
    ledger = problem.ledger
    helps = ledger.columns.has_any([*problem.kinds, *(demand.kind for demand in problem.demands)])
    if problem.standing is None:
        there = problem.filters.get(Rule.PURPOSE, ledger.node == problem.nodes[0])
        return helps & ledger.live & there
    if required := problem.standing.ask.required_node:
        helps &= ledger.node == ledger.node_number[required]
    return helps


def stages(problem: Problem) -> Iterator[Stage]:
    """First everything, under no rule; then each rule that applies."""
    ledger, standing = problem.ledger, problem.standing
    sites, need = problem.nodes, problem.need
    if standing:
        required = standing.ask.required_node
        sites = np.array([ledger.node_number[required]]) if required else np.arange(len(ledger.nodes))
        need = lacking_on(ledger, sites, standing.ask.resources)
    usable, candidates = np.ones(len(sites), np.bool_), relevant(problem)
    scopes = [demand.scope(ledger) for demand in problem.demands]

    def stage(rule: Rule | None, *, with_demands: bool = True) -> Stage:
        for kind, lacks in zip(problem.kinds, need.T, strict=True):
            if lacks.any():
                freed = summed(ledger.node, ledger.columns.size(kind) * candidates, len(ledger.nodes))
                usable[freed[sites] < lacks] = False
        for demand, scope in zip(problem.demands, scopes, strict=True):
            if with_demands and ledger.columns.size(demand.kind)[scope & candidates].sum() < demand.amount:
                usable[:] = False
        return Stage(
            rule, int((usable & (sites != NO_NODE)).sum()), int(candidates.sum()), bool(usable.any())
        )

    yield Stage(None, int((sites != NO_NODE).sum()), int(candidates.sum()), True)
    yield stage(Rule.ROOM, with_demands=False)
    if problem.demands:
        yield stage(problem.demands[0].rule)
    if standing:
        for rule in standing.barred_by:
            usable[:] = False
            yield stage(rule)
        for rule, mask in standing.node_filters.items():
            if not mask.all():
                usable &= mask
                if not problem.demands:
                    candidates &= mask[ledger.node]
                yield stage(rule)
        for rule in standing.disarmed_by:
            candidates[:] = False
            yield stage(rule)
    for rule, mask in problem.all_filters.items():
        if (candidates & ~mask).any():
            candidates &= mask
            yield stage(rule)


def decisive_rule(problem: Problem) -> Rule | None:
    """The rule at which a blocked question runs out of nodes. None if only rules on sums stop it."""
    if problem.standing and problem.standing.barred_by:
        return problem.standing.barred_by[0]
    return next((stage.rule for stage in stages(problem) if not stage.possible), None)
