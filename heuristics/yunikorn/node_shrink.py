"""The clean-up of a shrunken node that YUNIKORN-468 proposes. No release has it."""

from preemption_planner.heuristics.yunikorn.admission import give_up
from preemption_planner.heuristics.yunikorn.required_node import node_order, take_until_covered
from preemption_planner.heuristics.yunikorn.ties import TieOrder
from preemption_planner.models.amounts import describe, lacking
from preemption_planner.models.decision import Decision
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.overflow import node_excess


def shrink_target(ledger: Ledger, node: int) -> dict[str, int]:
    """All the capacity that was lost, used or not; where that is unknown, what the node is over by."""
    before, now = ledger.nodes[node].previous_capacity, ledger.nodes[node].capacity
    return node_excess(ledger, node) if before is None else lacking(before, now)


def clean_up_node(ledger: Ledger, name: str, ties: TieOrder) -> Decision:
    node = ledger.node_number[name]
    if not node_excess(ledger, node):
        return Decision("fits")
    target = shrink_target(ledger, node)
    victims, _ = take_until_covered(node_order(ledger, node, target, ties), target)
    if victims:
        return Decision("preempt", victims=tuple(pod.id for pod in victims))
    if not target:
        return give_up("node-shrink", f"{name} is over its capacity, but has not shrunk")
    return give_up("node-shrink", f"no evictable pod on {name} frees any of {describe(target)}")
