"""An ask's victims are under its fence."""

from collections.abc import Sequence

from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.scope import fence_of
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Subject, is_ordinary
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import Shielded
from preemption_planner.rules.problem import Problem


class FenceRule(SolverRule):
    ask_fields = ("queue", "resources", "required_node")
    victim_fields = ("queue",)

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        return state.under(fence_of(state, subject)) if is_ordinary(subject) else None

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        fence, outside = fence_of(problem.state, problem.ask), Shielded(problem, Rule.FENCE)
        why = (
            "is a preemption fence" if problem.state.tree[fence].preemption == "fence" else "is at its limit"
        )
        return f"{fence} {why}, so {outside.pods} outside it {outside.are} out of reach"


RULE = FenceRule()
