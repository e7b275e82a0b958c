"""An opportunistic container is never a victim."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class OpportunisticCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for victim in plan.named:
            if victim.execution == "opportunistic":
                yield f"{victim.title} is opportunistic: evicting it frees nothing"


CHECK = OpportunisticCheck()
