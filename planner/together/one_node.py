"""Victims for asks whose node has been chosen."""

from collections.abc import Sequence

import numpy as np

from preemption_planner.models.amounts import beyond, total
from preemption_planner.models.columns import Mask
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import Problem, lacking_on
from preemption_planner.rules.standing import Demand, Standing
from preemption_planner.solver.clock import Clock
from preemption_planner.together.brief import Brief, Draft
from preemption_planner.together.estimates import Estimates
from preemption_planner.together.in_turn import take_victims


def victims_on(
    estimates: Estimates,
    cell: tuple[int, int],
    asks: Sequence[Ask],
    spared: Sequence[int],
    ledger: Ledger,
    so_far: Draft,
    clock: Clock,
    *,
    exact: bool,
) -> Draft | None:
    """`cell` is the node, and the number of the asks' total."""
    brief = estimates.patterns.brief
    takeable = np.logical_and.reduce([kind.takeable for kind in {brief.kind_of[ask.id] for ask in asks}])
    # On one node every application costs the same, but those that span many serve other asks too.
    narrower = [takeable & estimates.affordable(*cell)] if estimates.level == "apps" else []
    for candidates in (*narrower, takeable):
        problem = _sharing_a_node(brief, ledger, asks, cell[0], candidates)
        problem.spared = spared
        if step := take_victims(brief, problem, asks, so_far, clock, exact=exact, ties=False):
            return step
    return None


def _sharing_a_node(brief: Brief, ledger: Ledger, asks: Sequence[Ask], node: int, takeable: Mask) -> Problem:
    """Several asks as one problem, whose victims any of them could take. The checker has the last word."""
    size, nodes = total(ask.resources for ask in asks), np.array([node])
    standing = Standing(ledger, asks[0], brief.waived)
    return Problem(
        ledger,
        nodes,
        list(size),
        lacking_on(ledger, nodes, size),
        {Rule.PURPOSE: takeable},
        queue_demands(ledger, asks),
        standing.floors,
        standing=standing if standing.sharing else None,
    )


def queue_demands(ledger: Ledger, asks: Sequence[Ask]) -> list[Demand]:
    """The room that the asks together lack under queue maximums."""
    demands = []
    for path in sorted({queue.path for ask in asks for queue in ledger.tree.chain(ask.queue) if queue.max}):
        below = total(ask.resources for ask in asks if ledger.tree.is_under(ask.queue, path))
        over = beyond(ledger.tree[path].max, ledger.held[path], below)
        demands += [Demand(Rule.QUEUE_MAX, path, kind, amount) for kind, amount in over.items()]
    return demands
