"""Ordinary asks take nothing from a queue where preemption is disabled."""

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.entries import Allocation, Ask


class PreemptionDisabledCheck(Check):
    def objection(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        if not ask.required_node and (path := plan.state.tree.disabled_by(victim.queue)):
            return f"{victim.title} is under {path}, where preemption is disabled"
        return None


CHECK = PreemptionDisabledCheck()
