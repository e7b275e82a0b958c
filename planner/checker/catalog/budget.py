"""Ordinary asks and queues above their `max` keep every disruption budget."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan, grouped
from preemption_planner.models.amounts import counted
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.index.cache import cached


class BudgetCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        if plan.question.queue is not None:
            yield from _broken(plan).values()

    def excess(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        return None if ask.required_node else _broken(plan).get(victim.id)


@cached(1)
def _broken(plan: CheckedPlan) -> dict[str, str]:
    """By the id of each victim that is in a broken budget."""
    state, broken = plan.state, dict[str, str]()
    members = grouped(plan.victims, lambda victim: state.budgets_of.get(state.table.row_of[victim.id], ()))
    for number, taken in sorted(members.items()):
        if len(taken) > (allowed := state.budget_left[number]):
            name = state.source.budgets[number].name
            message = f"budget {name} allows {counted(allowed, 'eviction')}, not {len(taken)}"
            broken |= {victim.id: message for victim in taken}
    return broken


CHECK = BudgetCheck()
