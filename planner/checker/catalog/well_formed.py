"""A plan names only what exists and what was asked about, and each once."""

from collections import Counter
from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan


class WellFormedCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        state, decision, asked = plan.state, plan.decision, {ask.id for ask in plan.asked}
        for key, times in Counter(decision.victims).items():
            if (victim := state.allocation(key)) is None:
                yield f"the victim {key} is not running in this snapshot"
            elif times > 1:
                yield f"the victim {victim.title} is listed {times} times"
        if plan.question.node is not None or plan.question.queue is not None:
            return
        for key, node in decision.placements.items():
            if key not in asked:
                yield f"the plan places {key}, which the question does not ask about"
            elif node not in state.node_number:
                yield f"the plan places {key} on {node}, which does not exist"
        if plan.asks and len(plan.asks) == len(asked) and not decision.placements:
            yield f"the plan says `{decision.status}` but places no ask"
        for key in decision.cancelled:
            if key not in state.asks or not state.asks[key].reserved_node:
                yield f"{key} has no reservation to cancel"


CHECK = WellFormedCheck()
