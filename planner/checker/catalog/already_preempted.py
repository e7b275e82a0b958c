"""No pod is a victim twice."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class AlreadyPreemptedCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for victim in plan.named if len(plan.named) > len(plan.victims) else ():
            if victim.execution == "guaranteed" and not plan.state.is_live(victim):
                yield f"{victim.title} is already being preempted"


CHECK = AlreadyPreemptedCheck()
