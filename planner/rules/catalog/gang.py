"""A gang starts whole, and dies whole: `Problem` makes it one unit."""

from collections.abc import Sequence

from preemption_planner.models.rule_names import Rule
from preemption_planner.models.text import listed
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import Shielded
from preemption_planner.rules.problem import Problem


class GangRule(SolverRule):
    ask_fields = ("gang_key",)
    victim_fields = ("gang_key",)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        gangs = listed(sorted({pod.app for pod in Shielded(problem, Rule.GANG).some if pod.gang}))
        return f"the gangs of {gangs} can only go whole" if gangs else "its gang must start all at once"


RULE = GangRule()
