"""A cordoned node takes only the asks that require it."""

from collections.abc import Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import excluded_nodes, nodes_are
from preemption_planner.rules.problem import Problem


class SchedulableRule(SolverRule):
    def nodes(self, state: ClusterState, ask: Ask) -> Mask:
        return state.node_index.schedulable

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        return f"{nodes_are(excluded_nodes(problem, Rule.SCHEDULABLE))} not schedulable"


RULE = SchedulableRule()
