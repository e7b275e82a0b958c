"""By how much a node or a queue is over its limit."""

import numpy as np

from preemption_planner.models.amounts import lacking, minus, total
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import Headroom


def node_limit(state: ClusterState, node: int) -> dict[str, int]:
    return minus(state.nodes[node].capacity, state.nodes[node].occupied)


def node_excess(state: ClusterState, node: int) -> dict[str, int]:
    """Preempted allocations are on their way out and do not count."""
    staying = (pod.resources for pod in state.pods_on(node) if state.is_live(pod))
    return lacking(total([*staying, state.nodes[node].occupied]), state.nodes[node].capacity)


def queue_excess(state: ClusterState, path: str) -> dict[str, int]:
    return Headroom(path, state.tree[path].max, state.usage[path]).surplus


def overcommitted_nodes(state: ClusterState) -> list[str]:
    short = np.zeros(len(state.nodes), np.bool_)
    for kind in {*state.table.types, *(kind for node in state.nodes for kind in node.occupied)}:
        short |= state.free(kind) < 0
    return [state.nodes[node].id for node in np.flatnonzero(short).tolist() if node_excess(state, node)]


def overfull_queues(state: ClusterState) -> list[str]:
    return [path for path in state.tree.paths if queue_excess(state, path)]
