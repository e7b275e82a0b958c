"""What YuniKorn would do about one question."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from preemption_planner.heuristics.yunikorn.admission import (
    fitting_node,
    missing_headroom,
    refusal_to_preempt,
    settled_early,
)
from preemption_planner.heuristics.yunikorn.node_shrink import clean_up_node
from preemption_planner.heuristics.yunikorn.queue_preemption.attempt import attempt_preemption, outcome
from preemption_planner.heuristics.yunikorn.quota import enforce_quota
from preemption_planner.heuristics.yunikorn.releases import RELEASES, Release
from preemption_planner.heuristics.yunikorn.required_node import preempt_on_required_node
from preemption_planner.heuristics.yunikorn.ties import TieOrder, any_created_together
from preemption_planner.heuristics.yunikorn.trace import Admission
from preemption_planner.heuristics.yunikorn.turns import take_turns
from preemption_planner.models.amounts import describe
from preemption_planner.models.decision import Decision, give_up
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.plan import Objective
from preemption_planner.models.policy.questions import asks_of
from preemption_planner.models.question import Question

_TIED = (
    "tied creation times decided YuniKorn's victims; we go by id, and the real scheduler may choose others"
)
_SHRINK = (
    "YuniKorn itself evicts nothing when a node shrinks; this answer follows the proposal in YUNIKORN-468"
)
_QUOTA_SWITCH = {
    False: "quota preemption is switched off, so YuniKorn itself evicts nothing; "
    "this is what it would do if it were on",
    None: "the snapshot does not say whether quota preemption is switched on, and unless it is, YuniKorn "
    "itself evicts nothing; this is what it would do if it were on",
}
# Steps that give up only after the order of the candidates has had its say.
_AFTER_ORDERING = {"node-passes", "extra-victims", "trimming", "required-node"}


@dataclass(frozen=True)
class YuniKorn:
    release: Release = RELEASES[0]
    shares_answers = True

    @property
    def name(self) -> str:
        return self.release.name

    def answers(self, question: Question) -> bool:
        return True

    def decide(self, state: ClusterState, question: Question, objective: Objective = "victims") -> Decision:
        may_tie = any_created_together(state.table)
        if question.node is not None:
            decision = _checked_for_ties(partial(clean_up_node, state, question.node), may_tie)
            return decision if decision.status == "fits" else _warning(decision, _SHRINK)
        if question.queue is not None:
            # Quota preemption compares creation times by the clock hour, so they tie much more often.
            decision = _checked_for_ties(partial(enforce_quota, state, question.queue), True)
            switch = state.source.quota_preemption_enabled
            return (
                decision if switch or decision.status == "fits" else _warning(decision, _QUOTA_SWITCH[switch])
            )
        asks = asks_of(state, question)
        if len(asks) == 1:
            return _checked_for_ties(partial(self.decide_ask, state, asks[0]), may_tie)
        return _checked_for_ties(
            lambda ties: take_turns(state, asks, partial(self.decide_ask, ties=ties)), may_tie, always=True
        )

    def decide_ask(self, state: ClusterState, ask: Ask, ties: TieOrder) -> Decision:
        if early := settled_early(state, ask):
            return early
        full = missing_headroom(state, ask)
        if not ask.required_node:
            decision = self._place_or_preempt(state, ask, ties, has_headroom=not full)
        elif full:
            decision = give_up("headroom", f"the ask would take {full[0]} {describe(full[1])} above its max")
        else:
            decision = preempt_on_required_node(state, ask, ask.required_node, ties, self.release)
        return decision.after(Admission(full))

    def _place_or_preempt(
        self, state: ClusterState, ask: Ask, ties: TieOrder, *, has_headroom: bool
    ) -> Decision:
        if has_headroom and (node := fitting_node(state, ask)):
            return Decision("fits", {ask.id: node})
        if refusal := refusal_to_preempt(state, ask):
            return refusal
        attempt = attempt_preemption(state, ask, ties)
        decision = outcome(state, attempt)
        retry = has_headroom and decision.cancelled and not decision.victims
        if retry and (node := fitting_node(state.after(cancelled=decision.cancelled), ask)):
            decision = Decision("fits", {ask.id: node}, cancelled=decision.cancelled)
        return decision.after(attempt)


def _warning(decision: Decision, warning: str) -> Decision:
    return replace(decision, warnings=(*decision.warnings, warning))


def _checked_for_ties(
    answer: Callable[[TieOrder], Decision], may_tie: bool, *, always: bool = False
) -> Decision:
    usual, *others = TieOrder
    decision = answer(usual)
    order_mattered = (
        always or decision.victims or decision.cancelled or decision.gave_up_at in _AFTER_ORDERING
    )
    if (
        may_tie
        and order_mattered
        and any(set(answer(ties).victims) != set(decision.victims) for ties in others)
    ):
        return _warning(decision, _TIED)
    return decision
