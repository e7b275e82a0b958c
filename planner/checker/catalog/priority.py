"""No victim outranks its ask."""

from preemption_planner.checker.base import Check
from preemption_planner.checker.catalog.user_share import is_in_shared_leaf
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.policy.scope import priority_ceilings


class PriorityCheck(Check):
    def objection(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        if ask.required_node:
            return f"{victim.title} outranks {ask.title}" if victim.priority > ask.priority else None
        tree = plan.state.tree
        if (
            is_in_shared_leaf(plan, ask, victim)
            or victim.priority <= priority_ceilings(tree, ask)[tree.number[victim.queue]]
        ):
            return None
        return f"{victim.title} outranks {ask.title}, counting queue offsets and fences"


CHECK = PriorityCheck()
