"""What YuniKorn would do about one question."""

from collections.abc import Callable
from dataclasses import replace

from preemption_planner.heuristics.yunikorn.admission import (
    fitting_node,
    missing_headroom,
    refusal_to_preempt,
    settled_early,
)
from preemption_planner.heuristics.yunikorn.node_shrink import clean_up_node
from preemption_planner.heuristics.yunikorn.queue_preemption import attempt_preemption, outcome
from preemption_planner.heuristics.yunikorn.quota import enforce_quota
from preemption_planner.heuristics.yunikorn.required_node import preempt_on_required_node
from preemption_planner.heuristics.yunikorn.ties import TieOrder, any_created_together
from preemption_planner.heuristics.yunikorn.turns import take_turns, together
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.question import Question, asks_of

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


def decide(ledger: Ledger, question: Question, *, counts_free_space: bool = False) -> Decision:
    """`counts_free_space` applies the change that YUNIKORN-3501 proposes for required nodes."""
    node, queue = question.node, question.queue
    if node is not None:
        decision = _checked_for_ties(
            lambda ties: clean_up_node(ledger, node, ties), any_created_together(ledger)
        )
        return decision if decision.status == "fits" else _warning(decision, _SHRINK)
    if queue is not None:
        # Quota preemption compares creation times by the clock hour, so they tie much more often.
        decision = _checked_for_ties(lambda ties: enforce_quota(ledger, queue, ties), True)
        switch = ledger.snapshot.quota_preemption_enabled
        return decision if switch or decision.status == "fits" else _warning(decision, _QUOTA_SWITCH[switch])
    asks = asks_of(ledger, question)

    def answer(ties: TieOrder) -> Decision:
        def decide_one(state: Ledger, ask: Ask) -> Decision:
            return decide_ask(state, ask, ties, counts_free_space=counts_free_space)

        return (
            decide_one(ledger, asks[0]) if len(asks) == 1 else together(take_turns(ledger, asks, decide_one))
        )

    return _checked_for_ties(answer, any_created_together(ledger), always=len(asks) > 1)


def decide_ask(
    ledger: Ledger, ask: Ask, ties: TieOrder = TieOrder.BY_ID, *, counts_free_space: bool = False
) -> Decision:
    if early := settled_early(ledger, ask):
        return early
    if ask.required_node:
        return preempt_on_required_node(
            ledger, ask, ask.required_node, ties, counts_free_space=counts_free_space
        )
    has_headroom = not missing_headroom(ledger, ask)
    if has_headroom and (node := fitting_node(ledger, ask)):
        return Decision("fits", {ask.id: node})
    if refusal := refusal_to_preempt(ledger, ask):
        return refusal
    decision = outcome(attempt_preemption(ledger, ask, ties))
    retry = has_headroom and decision.cancelled and not decision.victims
    if retry and (node := fitting_node(ledger.cancelling(decision.cancelled), ask)):
        return Decision("fits", {ask.id: node}, cancelled=decision.cancelled)
    return decision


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
