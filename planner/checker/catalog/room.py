"""Every node has room for what is placed on it, and a shrunken node for what stays."""

from collections.abc import Iterator, Sequence

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan, size_of, titles
from preemption_planner.models.amounts import describe, lacking, total
from preemption_planner.models.entries import Ask
from preemption_planner.models.policy.overcommit import node_excess


class RoomCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        yield from short_of_room(plan, plan.placed, evicted=True)
        if (node := plan.question.node) is not None:
            excess = node_excess(plan.state, plan.state.node_number[node])
            if over := lacking(excess, size_of(plan.lost_on.get(node, ()))):
                yield f"{node} would still be over its capacity by {describe(over)}"


def short_of_room(plan: CheckedPlan, asks: Sequence[Ask], *, evicted: bool) -> Iterator[str]:
    for node, there in plan.by_node(asks).items():
        wanted, freed = size_of(there), size_of(plan.lost_on.get(node, ()) if evicted else ())
        if short := lacking(wanted, total([plan.state.free_on(plan.state.node_number[node], wanted), freed])):
            yield f"{node} would still lack {describe(short)} for {titles(there)}"


CHECK = RoomCheck()
