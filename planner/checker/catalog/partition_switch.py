"""With preemption switched off, ordinary asks get no victims."""

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.entries import Ask


class PartitionSwitchCheck(Check):
    def denial(self, plan: CheckedPlan, ask: Ask) -> str | None:
        allowed = ask.required_node or plan.state.source.preemption_enabled
        return None if allowed else "preemption is switched off for the partition"


CHECK = PartitionSwitchCheck()
