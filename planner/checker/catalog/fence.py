"""An ordinary ask's victims are under its fence."""

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.policy.scope import fence_of


class FenceCheck(Check):
    def objection(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        if ask.required_node or plan.state.tree.is_under(victim.queue, fence := fence_of(plan.state, ask)):
            return None
        return f"{victim.title} is outside the fence at {fence}"


CHECK = FenceCheck()
