"""No plan for many asks both evicts from an application and starts its asks."""

from collections.abc import Hashable, Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem


class OwnApplicationRule(SolverRule):
    victim_fields = ("app",)

    def joint_key(self, state: ClusterState, ask: Ask) -> Hashable:
        return ask.app in state.table.apps[0] and ask.app

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        return "a plan may not evict from an application whose asks it starts"


RULE = OwnApplicationRule()
