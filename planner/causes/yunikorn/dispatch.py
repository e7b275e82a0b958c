"""Which of YuniKorn's procedures a loss comes from."""

from preemption_planner.causes.setback import Setback
from preemption_planner.causes.yunikorn.blind_spots import gang_mates, shared_leaf, unknown_rule
from preemption_planner.causes.yunikorn.excess import why_dearer
from preemption_planner.causes.yunikorn.illegal import why_illegal
from preemption_planner.causes.yunikorn.many_asks import many_asks_cause
from preemption_planner.causes.yunikorn.missed import cluster_headroom, reservation_kept, why_it_gave_up
from preemption_planner.causes.yunikorn.one_node import required_node_cause, shrink_cause
from preemption_planner.causes.yunikorn.quota import quota_cause
from preemption_planner.causes.yunikorn.short import why_too_little
from preemption_planner.heuristics.yunikorn.admission import refusal_to_preempt
from preemption_planner.heuristics.yunikorn.queue_preemption import attempt_preemption
from preemption_planner.models.entries import Ask
from preemption_planner.models.plan import Cause


def yunikorn_cause(setback: Setback) -> Cause | None:
    """None if no step is to blame, as when no plan at all could have done the job."""
    question, counts_free_space = setback.heuristic.question, setback.heuristic.planner == "yunikorn-3501"
    if setback.verdict == "illegal" and (cause := unknown_rule(setback)):
        return cause
    if question.node is not None:
        return shrink_cause(setback, question.node)
    if question.queue is not None:
        return quota_cause(setback, question.queue)
    if len(setback.asks) != 1:
        return many_asks_cause(setback, counts_free_space=counts_free_space)
    ask = setback.asks[0]
    if ask.required_node:
        return required_node_cause(setback, ask, ask.required_node, counts_free_space=counts_free_space)
    return _queue_preemption_cause(setback, ask)


def _queue_preemption_cause(setback: Setback, ask: Ask) -> Cause | None:
    ledger, best_node = setback.ledger, setback.optimal.placements.get(ask.id)
    attempt = attempt_preemption(ledger, ask)
    if setback.verdict == "short":
        return why_too_little(attempt) or unknown_rule(setback)
    if setback.verdict == "illegal":
        # Victims that are too few by themselves may be enough with their gang-mates.
        return why_illegal(attempt) or gang_mates(setback, attempt.evicted)
    if best_node is None:
        return None
    if cause := shared_leaf(setback) or (None if setback.best else cluster_headroom(ledger, ask)):
        return cause
    if attempt.plan and setback.verdict == "excess":
        return gang_mates(setback, attempt.evicted) or why_dearer(setback, attempt, attempt.plan, best_node)
    if not setback.best and (refusal_to_preempt(ledger, ask) or not attempt.passed_gate):
        return reservation_kept(ledger, ask, best_node, setback.heuristic.reason)
    return why_it_gave_up(attempt, best_node, setback.best)
