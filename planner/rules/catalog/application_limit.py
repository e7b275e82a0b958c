"""An ask waits while its application is beyond `maxapplications`."""

from collections.abc import Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem


class ApplicationLimitRule(SolverRule):
    ask_fields = ("over_application_limit",)

    def blocks(self, state: ClusterState, ask: Ask) -> bool:
        return ask.over_application_limit

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        return "its application may not start yet: the queue or the user is at maxapplications"


RULE = ApplicationLimitRule()
