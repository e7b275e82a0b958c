"""By how much a node or a queue is over its limit."""

import numpy as np

from preemption_planner.models.amounts import lacking, minus, total
from preemption_planner.models.ledger import Ledger


def node_limit(ledger: Ledger, node: int) -> dict[str, int]:
    return minus(ledger.nodes[node].capacity, ledger.nodes[node].occupied)


def node_excess(ledger: Ledger, node: int) -> dict[str, int]:
    """Preempted allocations are on their way out and do not count."""
    rows = ledger.rows_on(node)
    staying = (
        a.resources for a, live in zip(ledger.columns.rows[rows], ledger.live[rows], strict=True) if live
    )
    return lacking(total([*staying, ledger.nodes[node].occupied]), ledger.nodes[node].capacity)


def queue_excess(ledger: Ledger, path: str) -> dict[str, int]:
    limit = ledger.tree[path].max
    return lacking({kind: ledger.usage[path].get(kind, 0) for kind in limit}, limit)


def overcommitted_nodes(ledger: Ledger) -> list[str]:
    short = np.zeros(len(ledger.nodes), np.bool_)
    for kind in {*ledger.columns.types, *(kind for node in ledger.nodes for kind in node.occupied)}:
        short |= ledger.free(kind) < 0
    return [ledger.nodes[node].id for node in np.flatnonzero(short).tolist() if node_excess(ledger, node)]


def overfull_queues(ledger: Ledger) -> list[str]:
    return [path for path in ledger.tree.paths if queue_excess(ledger, path)]
