"""A pod that is bound to its node is never a victim."""

from collections.abc import Sequence

from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Subject
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import Shielded
from preemption_planner.rules.problem import Problem


class PinnedRule(SolverRule):
    victim_fields = ("pinned",)

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        return ~state.table.pinned

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        return f"{Shielded(problem, Rule.PINNED).such_pods_are} pinned to a node and can never be evicted"


RULE = PinnedRule()
