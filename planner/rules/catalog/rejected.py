"""No pod starts whose application the scheduler has rejected."""

from collections.abc import Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem


class RejectedRule(SolverRule):
    ask_fields = ("rejected",)

    def blocks(self, state: ClusterState, ask: Ask) -> bool:
        return bool(ask.rejected)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        return f"its application is rejected, since {problem.ask.rejected}"


RULE = RejectedRule()
