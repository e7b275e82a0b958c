"""No ask of a rejected application is placed."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class RejectedCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        return (f"the application of {ask.title} is rejected" for ask in plan.placed if ask.rejected)


CHECK = RejectedCheck()
