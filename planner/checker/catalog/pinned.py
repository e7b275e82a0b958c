"""A pinned pod is never a victim."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class PinnedCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        return (f"{victim.title} is pinned to {victim.node}" for victim in plan.victims if victim.pinned)


CHECK = PinnedCheck()
