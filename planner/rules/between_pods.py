"""What the rules for Kubernetes' filters between pods have in common."""

from collections.abc import Hashable, Sequence

import numpy as np

from preemption_planner.models.amounts import counted
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.placement.filters import conditions_of, placement_key, resident_key
from preemption_planner.models.policy.placement.wording import demand_of, obstacle
from preemption_planner.models.rule_names import Rule
from preemption_planner.models.text import listed
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem, allowed_nodes

MOST_EXAMPLES = 3


class PlacementRule(SolverRule):
    """The solvers get its conditions from `conditions_of`, as the YuniKorn engine does."""

    def __init__(self, name: Rule) -> None:
        self.name = name

    def ask_key(self, state: ClusterState, ask: Ask) -> Hashable:
        return placement_key(state, ask)

    def joint_key(self, state: ClusterState, ask: Ask) -> Hashable:
        return resident_key(state, ask)

    def victim_key(self, state: ClusterState, row: int) -> Hashable:
        return resident_key(state, state.table.rows[row])

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        state, own = (
            problem.state,
            [c for c in conditions_of(problem.state, problem.ask) if c.rule is self.name],
        )
        usable = allowed_nodes(state, problem.ask, problem.node_filters.values())
        holds = np.array([condition.holds() for condition in own])
        if not len(closed := np.flatnonzero(usable & ~holds.all(axis=0))):
            relied_on = (pod.title for c in own for pod in c.pods(c.relied_on(int(usable.argmax()))))
            return f"{demand_of(own[0])} needs {listed(relied_on) or 'pods'} to stay"
        # What cannot be evicted says the most.
        staying = [np.flatnonzero(problem.helpful).tolist(), []]
        examples: dict[str, None] = {}
        for node in closed[:MOST_EXAMPLES].tolist():
            found = (
                (c, gone) for gone in staying for c in own if not (c.holds()[node] or c.holds(gone)[node])
            )
            condition, gone = next(found)
            examples[obstacle(state, condition, node, gone)] = None
        more = len(closed) - MOST_EXAMPLES
        return "; ".join([*examples, *[f"and likewise on {counted(more, 'more node')}"] * (more > 0)])
