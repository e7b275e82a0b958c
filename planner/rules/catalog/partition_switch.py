"""With preemption switched off, only asks that require a node get victims."""

from collections.abc import Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem


class PartitionSwitchRule(SolverRule):
    ask_fields = ("required_node",)

    def denies_preemption(self, state: ClusterState, ask: Ask) -> bool:
        return not (ask.required_node or state.source.preemption_enabled)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        return "preemption is switched off for the whole partition"


RULE = PartitionSwitchRule()
