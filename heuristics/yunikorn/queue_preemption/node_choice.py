"""Which node queue preemption makes room on."""

from itertools import islice

import numpy as np

from preemption_planner.heuristics.yunikorn.admission import missing_headroom, unreserved
from preemption_planner.heuristics.yunikorn.queue_preemption.candidates import Candidates
from preemption_planner.heuristics.yunikorn.queue_preemption.node_bounds import by_best_score, fewest_victims
from preemption_planner.heuristics.yunikorn.queue_preemption.node_passes import plan_node
from preemption_planner.heuristics.yunikorn.trace import NodePlan, Score
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState

# Up to this many nodes, running the passes on all of them is quicker than bounding them first.
FEW_NODES = 6
# The nodes that YuniKorn checks at once; and the most that we look at to learn where such a batch ends.
BATCH, MOST_COUNTED = 10, 40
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


def racing_plans(candidates: Candidates, ask: Ask, nodes: Mask, chosen: NodePlan) -> list[NodePlan]:
    """The other plans with the chosen one's score among the ten nodes that are checked with it.

    YuniKorn takes the nodes by the length of their plans, and then whichever of equals answers first.
    """
    roomy, length = candidates.state.has_room(ask.resources), len(chosen.victims)
    full = nodes & ~roomy
    if length and np.count_nonzero(full) > FEW_NODES:
        fewest, possible = fewest_victims(candidates, ask)
        full &= possible & (fewest <= length)
        shorter = np.flatnonzero(full & (fewest < length)).tolist()
    else:
        shorter = np.flatnonzero(full).tolist() if length else []
    # An empty plan is in the list only if it counts.
    ahead = int(np.count_nonzero(nodes & roomy)) if length and missing_headroom(candidates.state, ask) else 0
    peers = np.flatnonzero(full if length else nodes & roomy).tolist()
    earlier = sorted({*shorter, *(node for node in peers if node < chosen.node)})
    if len(earlier) <= MOST_COUNTED:
        plans = (plan_node(candidates, ask, node) for node in earlier)
        ahead += sum(not p.missing and (len(p.victims), p.node) < (length, chosen.node) for p in plans)
    later = (
        plan_node(candidates, ask, node) for node in [n for n in peers if n > chosen.node][:MOST_COUNTED]
    )
    batch = (plan for plan in later if not plan.missing and len(plan.victims) == length)
    return [plan for plan in islice(batch, BATCH - 1 - ahead % BATCH) if plan.score == chosen.score]
