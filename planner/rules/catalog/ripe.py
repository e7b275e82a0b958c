"""An ask preempts only once, and only after its queue's delay."""

from collections.abc import Hashable, Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.scope import is_ripe, wait_left
from preemption_planner.models.times import human_duration
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem


class RipeRule(SolverRule):
    def ask_key(self, state: ClusterState, ask: Ask) -> Hashable:
        return ask.required_node, ask.may_preempt, ask.triggered_preemption, wait_left(state, ask)

    def denies_preemption(self, state: ClusterState, ask: Ask) -> bool:
        return ask.triggered_preemption if ask.required_node else not is_ripe(state, ask)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        state, ask = problem.state, problem.ask
        if ask.triggered_preemption:
            return "it has had its victims already, and is waiting for them to go"
        if not ask.may_preempt:
            return "it may not preempt: its preemption policy is Never"
        if not (left := wait_left(state, ask)):
            return "another pod of its gang may not preempt yet"
        delay = human_duration(state.tree.delay(ask.queue))
        return f"it may preempt only after waiting {delay}, and has {human_duration(max(left, 1))} to go"


RULE = RipeRule()
