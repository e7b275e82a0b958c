"""Which node queue preemption makes room on."""

import numpy as np

from preemption_planner.heuristics.yunikorn.admission import unreserved
from preemption_planner.heuristics.yunikorn.queue_preemption.candidates import Candidates
from preemption_planner.heuristics.yunikorn.queue_preemption.node_bounds import by_best_score
from preemption_planner.heuristics.yunikorn.queue_preemption.node_passes import plan_node
from preemption_planner.heuristics.yunikorn.trace import NodePlan, Score
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState

# Up to this many nodes, running the passes on all of them is quicker than bounding them first.
FEW_NODES = 6
_BEST_CONCEIVABLE = Score(False, False, False, 0)


def considered_nodes(state: ClusterState, ask: Ask) -> Mask:
    nodes = unreserved(state, ask)
    for kind, amount in ask.resources.items():
        nodes &= state.node_index.amounts("capacity", kind) >= amount
    return nodes


def choose_node(candidates: Candidates, ask: Ask, nodes: Mask, *, has_headroom: bool) -> NodePlan | None:
    """The plan with the lowest score, and among equals the first by node id."""
    has_room = candidates.state.has_room(ask.resources)
    # An empty plan counts only if it is a queue's maximum that holds the ask back.
    empty = [] if has_headroom else np.flatnonzero(nodes & has_room).tolist()
    for node in empty:
        if candidates.starts[node] < candidates.starts[node + 1]:
            return plan_node(candidates, ask, node)
    best = _best_of_full_nodes(candidates, ask, nodes & ~has_room)
    return plan_node(candidates, ask, empty[0]) if empty and best is None else best


def _best_of_full_nodes(candidates: Candidates, ask: Ask, nodes: Mask) -> NodePlan | None:
    numbers = np.flatnonzero(nodes)
    unbounded = ((_BEST_CONCEIVABLE, int(node)) for node in numbers)
    best, to_beat = None, None
    for bound, node in unbounded if len(numbers) <= FEW_NODES else by_best_score(candidates, ask, nodes):
        if to_beat and (bound, node) > to_beat:
            break
        plan = plan_node(candidates, ask, node)
        if not plan.missing and (not to_beat or (plan.score, node) < to_beat):
            best, to_beat = plan, (plan.score, node)
    return best
