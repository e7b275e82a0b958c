"""The ask tolerates the node's taints."""

from collections.abc import Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.models.text import listed
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import excluded_nodes
from preemption_planner.rules.problem import Problem


class TaintRule(SolverRule):
    ask_fields = ("tolerations",)

    def nodes(self, state: ClusterState, ask: Ask) -> Mask:
        return state.node_index.tolerated(ask)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        nodes = excluded_nodes(problem, Rule.TAINT)
        taints = {taint.key for node in nodes for taint in problem.ask.repelled_by(node)}
        return f"it does not tolerate {listed(sorted(taints))} on {listed(node.id for node in nodes)}"


RULE = TaintRule()
