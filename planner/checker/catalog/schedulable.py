"""A cordoned node gets only the asks that require it."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class SchedulableCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        return (f"{node.id} is not schedulable" for _, node in plan.roaming() if not node.schedulable)


CHECK = SchedulableCheck()
