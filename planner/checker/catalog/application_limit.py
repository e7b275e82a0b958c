"""No ask starts whose application may not."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class ApplicationLimitCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask in plan.placed:
            if ask.over_application_limit:
                yield f"the application of {ask.title} may not start yet"


CHECK = ApplicationLimitCheck()
