"""A disruption budget loses no more members than it allows."""

from collections.abc import Hashable, Sequence

import numpy as np

from preemption_planner.models.amounts import counted
from preemption_planner.models.index.arrays import Ints, Mask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Subject, has_soft_budgets
from preemption_planner.rules.floors import Floor, budget_floor
from preemption_planner.rules.phrases import Shielded, first_three
from preemption_planner.rules.problem import Problem


class BudgetRule(SolverRule):
    ask_fields = ("required_node",)
    limits_totals = True

    def victim_key(self, state: ClusterState, row: int) -> Hashable:
        return tuple(state.budgets_of.get(row, ()))

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        return _in_no_spent_budget(state) if state.budget_left and not has_soft_budgets(subject) else None

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        state = problem.state
        if not conflicting:
            rows = Shielded(problem, Rule.BUDGET, after_others=True).rows
            numbers = dict.fromkeys(number for row in rows for number in state.budgets_of.get(row, ()))
            conflicting = [budget_floor(state, n) for n in sorted(numbers, key=state.budget_left.__getitem__)]
        return first_three(conflicting, _describe)


@cached(1)
def _memberships(origin: ClusterState) -> Ints:
    """Pairs of a row and a budget's number."""
    pairs = [(row, number) for row, numbers in origin.budgets_of.items() for number in numbers]
    return np.array(pairs, np.int64).reshape(-1, 2)


@cached(1)
def _in_no_spent_budget(state: ClusterState) -> Mask:
    allowed, (rows, numbers) = np.ones(len(state.table), np.bool_), _memberships(state.origin).T
    allowed[rows[np.array(state.budget_left)[numbers] == 0]] = False
    return allowed


def _describe(floor: Floor) -> str:
    return f"the disruption budget {floor.name} allows {counted(floor.amounts[0], 'more eviction')}"


RULE = BudgetRule()
