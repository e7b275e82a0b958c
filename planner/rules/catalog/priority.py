"""No victim outranks its ask."""

from collections.abc import Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.scope import priority_ceilings
from preemption_planner.models.policy.shares import in_shared_leaf
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Subject
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import Shielded
from preemption_planner.rules.problem import Problem


class PriorityRule(SolverRule):
    ask_fields = ("queue", "priority", "required_node")
    victim_fields = ("queue", "priority")

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        if not isinstance(subject, Ask):
            return None
        if subject.required_node:
            return state.table.priority <= subject.priority
        return _within_reach(state, subject)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        ask, queues = problem.ask, problem.state.source.queues
        tuned = not ask.required_node and any(
            q.priority_offset or q.priority_policy == "fence" for q in queues
        )
        above = f"{Shielded(problem, Rule.PRIORITY).such_pods_are} above its priority of {ask.priority}"
        return above + (", counting queue offsets and priority fences" if tuned else "")


@cached(64, key=lambda state, ask: (state.table, (state.tree, ask.queue, ask.priority)))
def _within_reach(state: ClusterState, ask: Ask) -> Mask:
    return in_shared_leaf(state, ask) | (
        state.table.priority <= priority_ceilings(state.tree, ask)[state.leaf]
    )


RULE = PriorityRule()
