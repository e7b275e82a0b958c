"""No queue ends above its `max` in a type that is asked for."""

from collections.abc import Iterator, Sequence

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan, size_of, titles
from preemption_planner.models.amounts import beyond, describe, lacking, minus
from preemption_planner.models.entries import Ask
from preemption_planner.models.policy.overcommit import queue_excess


class QueueMaxCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        state = plan.state
        yield from over_max(plan, plan.placed, evicted=True)
        for ask in (ask for ask in plan.placed if ask.required_node):
            for queue in state.tree.chain(ask.queue):
                if over := beyond(queue.max, state.held[queue.path], ask.resources):
                    yield f"{ask.title} takes {queue.path} {describe(over)} over its max before any eviction"
        if (path := plan.question.queue) and (
            over := lacking(queue_excess(state, path), plan.freed_under(path, None))
        ):
            yield f"{path} would still be over its max by {describe(over)}"


def over_max(plan: CheckedPlan, asks: Sequence[Ask], *, evicted: bool) -> Iterator[str]:
    for path, below in plan.by_queue(asks).items():
        if limit := plan.state.tree[path].max:
            held = minus(plan.state.held[path], plan.freed_under(path, None) if evicted else {})
            if over := beyond(limit, held, size_of(below)):
                yield f"{path} would be {describe(over)} over its max with {titles(below)}"


def queues_without_room(plan: CheckedPlan, ask: Ask) -> Iterator[str]:
    """Those above the ask whose `max` the placed asks pass, in one of its types, if nothing is evicted."""
    for queue in plan.state.tree.chain(ask.queue):
        if (
            beyond(queue.max, plan.state.held[queue.path], plan.asked_under(queue.path)).keys()
            & ask.resources
        ):
            yield queue.path


CHECK = QueueMaxCheck()
