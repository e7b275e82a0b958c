"""Every queue above an ask stays within its `max`."""

from collections.abc import Iterator, Sequence
from functools import partial

from preemption_planner.models.entries import Ask, Queue
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import under_maximums
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Quota
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import of_its, would_hold
from preemption_planner.rules.problem import Problem


class QueueMaxRule(SolverRule):
    ask_fields = ("queue", "resources", "required_node")
    victim_fields = ("queue", "resources")

    def blocks(self, state: ClusterState, ask: Ask) -> bool:
        rooms = under_maximums(state, ask.queue) if ask.required_node else ()
        return any(room.exceeded_by(ask.resources) for room in rooms)

    def quotas(self, state: ClusterState, ask: Ask) -> Iterator[Quota]:
        for room in under_maximums(state, ask.queue):
            yield Quota(Rule.QUEUE_MAX, room.queue, room, partial(_is_under, state, room.queue))

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        state, subject = problem.state, problem.subject
        if isinstance(subject, Queue):
            kinds = [demand.kind for demand in problem.demands]
            return f"{subject.path} uses {of_its(state.usage[subject.path], subject.max, kinds, 'allowed')}"
        size = problem.ask.resources
        full = (room for room in under_maximums(state, problem.ask.queue) if room.exceeded_by(size))
        return "; ".join(f"{room.queue} would hold {would_hold(room, size, 'allowed')}" for room in full)


def _is_under(state: ClusterState, path: str, ask: Ask) -> bool:
    return state.tree.is_under(ask.queue, path)


RULE = QueueMaxRule()
