"""Each ask tolerates its node's taints."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class TaintCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask, node in plan.roaming():
            if not ask.tolerates(node):
                yield f"{node.id} has a taint that {ask.title} does not tolerate"


CHECK = TaintCheck()
