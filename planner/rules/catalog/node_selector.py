"""The node matches the ask's selector and node affinity."""

from collections.abc import Sequence

from preemption_planner.models.amounts import counted
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem


class NodeSelectorRule(SolverRule):
    ask_fields = ("node_selector", "node_affinity")

    def nodes(self, state: ClusterState, ask: Ask) -> Mask:
        return state.node_index.selected(ask)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        ask, nodes = problem.ask, problem.node_filters[Rule.NODE_SELECTOR]
        wanted, left = (
            ", ".join(f"{key}={value}" for key, value in ask.node_selector.items()),
            int(nodes.sum()),
        )
        what = f"its selector ({wanted})" if wanted and not ask.node_affinity else "its selector and affinity"
        matching = f"only {left:,} of {counted(len(nodes), 'node')}" if left else "no node"
        return f"{matching} {'match' if left > 1 else 'matches'} {what}"


RULE = NodeSelectorRule()
