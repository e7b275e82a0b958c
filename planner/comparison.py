"""A heuristic's answer beside the best one, and the verdict on it."""

from collections.abc import Callable
from dataclasses import replace

from preemption_planner.aftermath import Aftermath, aftermath_of
from preemption_planner.causes.attribution import attribute
from preemption_planner.heuristic_choice import Heuristic
from preemption_planner.models.decision import Decision
from preemption_planner.models.plan import Cause, Comparison, Outcome, Plan, Verdict
from preemption_planner.optimal import best_plan, brief_for
from preemption_planner.request import Request
from preemption_planner.rules.cost import Key, Tariff
from preemption_planner.writeup import running, write_up


def gang_mates(request: Request, decision: Decision) -> list[str]:
    """Those that die with the victims without being named. In a node shrink, pinned members stay."""
    ledger, named = request.ledger, set(decision.victims)
    gangs = {victim.gang_key: victim for victim in running(ledger, decision.victims) if victim.gang}
    mates = (mate for victim in gangs.values() for mate in ledger.gang_mates(victim))
    return [m.id for m in mates if m.id not in named and not (m.pinned and request.question.node)]


def compare_with(request: Request, heuristic: Heuristic) -> Comparison:
    decision = heuristic.decide(request)
    optimal = best_plan(request)
    if request.together:
        judged = request.ledger.remember(
            ("judged", heuristic if not heuristic.goes_by_shape else heuristic.name, request.likeness),
            lambda: _judge(request, heuristic, decision, optimal),
        )
        return _readdressed(judged, request)
    return _judge(request, heuristic, decision, optimal)


def verdict_on(request: Request, heuristic: Heuristic, optimal: Plan) -> Verdict:
    """The verdict alone: finding its cause runs the heuristic's steps again."""
    return _verdict(request, *_tried(request, heuristic, heuristic.decide(request)), optimal)


def _readdressed(comparison: Comparison, request: Request) -> Comparison:
    """Every ask of a gang has the gang's comparison."""
    question = {"question": request.question}
    sides = {side: getattr(comparison, side).model_copy(update=question) for side in ("heuristic", "optimal")}
    return comparison.model_copy(update=question | sides)


def _tried(request: Request, heuristic: Heuristic, decision: Decision) -> tuple[Plan, Aftermath]:
    mates = gang_mates(request, decision)
    after = aftermath_of(request, replace(decision, victims=(*decision.victims, *mates)))
    return write_up(request, decision, heuristic.name, mates), after


def _shared_cause(request: Request, heuristic: Heuristic, find: Callable[[], Cause | None]) -> Cause | None:
    """Asks of one shape share a cause, unless its words name the ask."""
    if len(request.asks) != 1 or not heuristic.goes_by_shape:
        return find()
    ask = request.asks[0]
    first, cause = request.ledger.remember(("cause", heuristic.name, request.likeness), lambda: (ask, find()))
    named = cause and (
        first.title in cause.message or first.id in cause.message or first.app in cause.message
    )
    return find() if named and first is not ask else cause


def _judge(request: Request, heuristic: Heuristic, decision: Decision, optimal: Plan) -> Comparison:
    plan, after = _tried(request, heuristic, decision)
    verdict, faults = _verdict(request, plan, after, optimal), list(after.faults)
    cause = _shared_cause(
        request, heuristic, lambda: attribute(request.ledger, verdict, plan, optimal, faults)
    )
    doubts = (
        []
        if after.settled
        else ["time ran out while working out how many asks the heuristic's victims let start"]
    )
    return Comparison(
        question=request.question,
        heuristic=plan,
        optimal=optimal,
        verdict=verdict,
        faults=faults,
        cause=cause,
        heuristic_outcome=_outcome(request, plan, len(after.placements)),
        optimal_outcome=_outcome(request, optimal, len(optimal.placements)),
        warnings=list(dict.fromkeys([*plan.warnings, *optimal.warnings, *doubts])),
    )


def _outcome(request: Request, plan: Plan, placed: int) -> Outcome:
    return Outcome(
        started=min(placed, len(request.waiting)) + len(request.asks) - len(request.waiting),
        victims=plan.cost.victims,
        gangs_broken=len(plan.gangs_broken),
        lost_work=plan.lost_work,
    )


def _key(request: Request, plan: Plan) -> Key:
    """Exact where the plan's own cost has floats. Only legal plans come here, so every victim has a row."""
    tariff = Tariff(request.ledger, request.objective, soft_budgets=True)
    rows = [request.ledger.columns.row_of[victim.id] for victim in (*plan.victims, *plan.collateral)]
    return tariff.key(rows)


def _verdict(request: Request, plan: Plan, after: Aftermath, optimal: Plan) -> Verdict:
    """Without a proof, only what the plan in hand shows can be said: the rest is `unknown`."""
    if optimal.status == "unknown":
        return "unknown"
    if request.together:
        unplaced = brief_for(request).unplaced
        fewer = unplaced(after.placements) > unplaced(optimal.placements)
        more = unplaced(after.placements) < unplaced(optimal.placements)
    else:
        done = bool(plan.victims) or (plan.status == "fits" and not after.short)
        fewer, more = optimal.status != "blocked" and not done, False
    if not plan.victims:
        if fewer:
            return "missed"
        if after.faults:
            return "illegal"
        return "agreed" if optimal.proven else "unknown"
    if after.short:
        return "short"
    if after.faults:
        return "illegal"
    if fewer:
        return "missed"
    if not more and _key(request, plan) > _key(request, optimal):
        return "excess"
    return "optimal" if optimal.proven else "unknown"
