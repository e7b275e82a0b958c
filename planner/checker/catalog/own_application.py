"""No plan for many asks both evicts from an application and places its asks."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class OwnApplicationCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        if len(plan.asks) > 1:
            for app in sorted({ask.app for ask in plan.placed} & {victim.app for victim in plan.victims}):
                yield f"the plan both evicts from {app} and places its asks"


CHECK = OwnApplicationCheck()
