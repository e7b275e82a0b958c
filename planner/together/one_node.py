"""Victims for asks whose node has been chosen."""

from collections.abc import Sequence

import numpy as np

from preemption_planner.models.amounts import beyond, total
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import Problem, lacking_on
from preemption_planner.rules.standing import Demand, Standing
from preemption_planner.together.brief import Brief


def sharing_a_node(
    brief: Brief, ledger: Ledger, asks: Sequence[Ask], node: int, spared: Sequence[int]
) -> Problem:
    """Several asks as one problem, whose victims any of them could take. The checker has the last word."""
    size, nodes = total(ask.resources for ask in asks), np.array([node])
    takeable = np.logical_and.reduce([kind.takeable for kind in {brief.kind_of[ask.id] for ask in asks}])
    demands = []
    for path in sorted({queue.path for ask in asks for queue in ledger.tree.chain(ask.queue) if queue.max}):
        below = total(ask.resources for ask in asks if ledger.tree.is_under(ask.queue, path))
        over = beyond(ledger.tree[path].max, ledger.held[path], below)
        demands += [Demand(Rule.QUEUE_MAX, path, kind, amount) for kind, amount in over.items()]
    standing = Standing(ledger, asks[0], brief.waived)
    return Problem(
        ledger,
        nodes,
        list(size),
        lacking_on(ledger, nodes, size),
        {Rule.PURPOSE: takeable},
        demands,
        standing.floors,
        standing=standing if standing.sharing else None,
        spared=spared,
    )
