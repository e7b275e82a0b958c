"""Each ask gets the node that it requires, or one that it selects."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class NodeSelectorCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask in plan.placed:
            if ask.required_node not in (None, plan.node_of[ask.id]):
                yield f"{ask.title} requires {ask.required_node}, not {plan.node_of[ask.id]}"
        for ask, node in plan.roaming():
            if not ask.selects(node):
                yield f"{node.id} does not match the selector or affinity of {ask.title}"


CHECK = NodeSelectorCheck()
