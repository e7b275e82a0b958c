"""Every victim helps the node or the queue that is over. For asks, `rights` judges that."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class PurposeCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        if (node := plan.question.node) is not None:
            gangs = {victim.gang_key for victim in plan.lost_on.get(node, ()) if victim.gang}
            for victim in plan.victims:
                if victim.node != node and victim.gang_key not in gangs:
                    yield f"{victim.title} does not run on {node}"
        elif (path := plan.question.queue) is not None:
            for victim in plan.victims:
                if not plan.state.tree.is_under(victim.queue, path):
                    yield f"{victim.title} is not under {path}"


CHECK = PurposeCheck()
