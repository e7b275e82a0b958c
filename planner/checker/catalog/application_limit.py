"""No ask starts whose application may not."""

from collections.abc import Iterator
from functools import partial

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan, grouped
from preemption_planner.models.amounts import counted
from preemption_planner.models.policy.application_limits import limits_to_start, slots_left


class ApplicationLimitCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask in plan.placed:
            if ask.over_application_limit:
                yield f"the application of {ask.title} may not start yet"
        for limit, asks in grouped(plan.placed, partial(limits_to_start, plan.state)).items():
            if (starting := len({ask.app for ask in asks})) > (left := slots_left(plan.state, limit)):
                yield f"{limit.title} may start {counted(max(0, left), 'more application')}, not {starting:,}"


CHECK = ApplicationLimitCheck()
