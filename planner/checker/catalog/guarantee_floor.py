"""No protected queue ends below its guarantee."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan, breach
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.policy.overcommit import queue_excess


class GuaranteeFloorCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        if (top := plan.question.queue) is not None:
            tree, wanted = plan.state.tree, frozenset(queue_excess(plan.state, top))
            protected = (
                p for p in plan.lost_under if tree.is_under(p, top) and wanted & tree[p].guaranteed.keys()
            )
            yield from filter(None, (_breach(plan, path, wanted) for path in protected))

    def excess(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        tree, wanted = plan.state.tree, frozenset(ask.resources)
        above = () if ask.required_node else tree.chain(victim.queue)
        protected = (
            queue.path for queue in above if queue.guaranteed and not tree.is_under(ask.queue, queue.path)
        )
        return next(filter(None, (_breach(plan, path, wanted) for path in protected)), None)


@cached(4096)
def _breach(plan: CheckedPlan, path: str, wanted: frozenset[str]) -> str | None:
    least = {kind: amount for kind, amount in plan.state.tree[path].guaranteed.items() if kind in wanted}
    return breach(path, "guarantee", plan.state.usage[path], plan.freed_under(path, None), least)


CHECK = GuaranteeFloorCheck()
