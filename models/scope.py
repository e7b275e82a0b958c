"""How far an ask reaches: its age, fences, priority offsets and other asks' reservations.

YuniKorn and the planner's rules agree on all of this.
"""

import math

import numpy as np

from preemption_planner.models.amounts import beyond
from preemption_planner.models.columns import Floats
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.queue_tree import ROOT, QueueTree

# A reservation is protected until its ask is older than this many seconds.
RESERVATION_GRACE = 7202


def wait_left(ledger: Ledger, ask: Ask) -> float:
    """Seconds until the ask is as old as its leaf's preemption delay."""
    return max(0, ask.created + ledger.tree.delay(ask.queue) - ledger.now)


def is_ripe(ledger: Ledger, ask: Ask) -> bool:
    return ask.may_preempt and not ask.triggered_preemption and not wait_left(ledger, ask)


def may_cancel(ledger: Ledger, ask: Ask, holder: Ask) -> bool:
    """Whether the ask may take the node that `holder` has reserved."""
    if ask.required_node:
        return holder.required_node != ask.required_node
    return (
        not holder.required_node
        and not holder.triggered_preemption
        and holder.priority < ask.priority
        and ledger.now - holder.created > RESERVATION_GRACE
    )


def effective_max(ledger: Ledger, path: str) -> dict[str, int]:
    """The smallest `max` of each type on the way up to root, whose own is the cluster's size."""
    smallest = dict(ledger.capacity)
    for queue in ledger.tree.chain(path):
        for kind, amount in queue.max.items():
            smallest[kind] = min(amount, smallest.get(kind, amount))
    return smallest


def fence_of(ledger: Ledger, ask: Ask) -> str:
    """The queue under which the ask may look for victims: the first that is fenced or at its limit."""
    for queue in ledger.tree.chain(ask.queue)[:-1]:
        limit = effective_max(ledger, queue.path)
        size = {kind: ask.resources.get(kind, 0) for kind in limit}
        if queue.preemption == "fence" or beyond(limit, ledger.held[queue.path], size):
            return queue.path
    return ROOT


def noted_priorities(tree: QueueTree, ask: Ask) -> dict[str, int]:
    """The ask's priority as each queue from its leaf up sees it."""
    noted, value = {}, ask.priority
    for queue in tree.chain(ask.queue):
        value = queue.priority_offset + (0 if queue.priority_policy == "fence" else value)
        noted[queue.path] = value
    return noted


def priority_ceilings(ledger: Ledger, ask: Ask) -> Floats:
    """By queue number, the highest priority that the ask may evict there.

    It is infinite where a priority fence opens a subtree, and minus infinity where one closes it.
    The preemption fence only cuts the tree and changes no value, so it is left to `fence_of`.
    """

    def descend() -> Floats:
        tree = ledger.tree
        noted = noted_priorities(tree, ask)
        value: dict[str, int] = {}
        forced: dict[str, float | None] = {}
        for path in tree.paths:
            queue, parent = tree[path], path.rpartition(".")[0]
            if path in noted:
                value[path], forced[path] = noted[path], None
            elif queue.priority_policy == "fence":
                closed = forced[parent] == -math.inf or queue.priority_offset > value[parent]
                value[path], forced[path] = value[parent], -math.inf if closed else math.inf
            else:
                value[path], forced[path] = value[parent] - queue.priority_offset, forced[parent]
        return np.array([forced[path] or value[path] for path in tree.paths], np.float64)

    return ledger.remember(("ceilings", ask.queue, ask.priority), descend)
