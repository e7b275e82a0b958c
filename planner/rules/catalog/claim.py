"""An ask preempts only within its queue's guarantee, and only from outside that queue."""

from collections.abc import Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import claim_of
from preemption_planner.models.policy.shares import in_shared_leaf, sharing_of
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Subject, is_ordinary
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import Shielded, would_hold
from preemption_planner.rules.problem import Problem


class ClaimRule(SolverRule):
    ask_fields = ("queue", "resources", "required_node")
    victim_fields = ("queue",)

    def denies_preemption(self, state: ClusterState, ask: Ask) -> bool:
        return not (ask.required_node or sharing_of(state, ask) or _claimed(state, ask))

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        if not is_ordinary(subject):
            return None
        path = _claimed(state, subject)
        return in_shared_leaf(state, subject) | (~state.under(path) if path else False)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        ask, claim = problem.ask, claim_of(problem.state, problem.ask.queue)
        if claim is None:
            return f"it may not preempt: neither {ask.queue} nor a queue above it has a guarantee"
        if claim.exceeded_by(ask.resources):
            return f"{claim.queue} would use {would_hold(claim, ask.resources, 'guaranteed')}"
        inside = Shielded(problem, Rule.CLAIM)
        return f"victims must come from outside {claim.queue}, and {inside.pods} {inside.are} inside it"


def _claimed(state: ClusterState, ask: Ask) -> str | None:
    """The claim queue, if its guarantee has room for the ask."""
    claim = claim_of(state, ask.queue)
    return claim.queue if claim and not claim.exceeded_by(ask.resources) else None


RULE = ClaimRule()
