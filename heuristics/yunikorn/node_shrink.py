"""The clean-up of a shrunken node that YUNIKORN-468 proposes. No release has it."""

from preemption_planner.heuristics.yunikorn.required_node import node_order, take_until_covered
from preemption_planner.heuristics.yunikorn.ties import TieOrder
from preemption_planner.models.amounts import describe, lacking
from preemption_planner.models.decision import Decision, give_up
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.overcommit import node_excess


def clean_up_node(state: ClusterState, name: str, ties: TieOrder) -> Decision:
    """It frees all the capacity that was lost, used or not; if that is unknown, what the node is over by."""
    number = state.node_number[name]
    node, excess = state.nodes[number], node_excess(state, number)
    if not excess:
        return Decision("fits")
    target = excess if node.previous_capacity is None else lacking(node.previous_capacity, node.capacity)
    sweep = take_until_covered(node_order(state, number, target, ties), target)
    if sweep.taken:
        return Decision("preempt", victims=tuple(pod.id for pod in sweep.taken)).after(sweep)
    if not target:
        return give_up("node-shrink", f"{name} is over its capacity, but has not shrunk").after(sweep)
    return give_up("node-shrink", f"no evictable pod on {name} frees any of {describe(target)}").after(sweep)
