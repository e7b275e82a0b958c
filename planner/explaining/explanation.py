"""One question's whole explanation."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import pairwise

from preemption_planner.comparison.verdicts import by_heuristic, compare_with
from preemption_planner.explaining.oracle import Oracle
from preemption_planner.explaining.reasons import reasons_for
from preemption_planner.explaining.remedies.search import remedies_for
from preemption_planner.explaining.under_way import under_way
from preemption_planner.explaining.victims import Victims
from preemption_planner.explaining.wording import action, price, row_key
from preemption_planner.heuristics.protocol import Heuristic
from preemption_planner.models.amounts import counted
from preemption_planner.models.explanation import Explanation, FunnelStage, Reason, Remedy, Spared, UnderWay
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.plan import Plan
from preemption_planner.models.text import listed
from preemption_planner.planning.optimal import best_plan
from preemption_planner.planning.plan_builder import running
from preemption_planner.planning.request import MOST_ANSWERS, Request, by_equivalence
from preemption_planner.rules.eligibility import problem_of
from preemption_planner.rules.funnel import stages

FEWER_RULES = "time ran out in the search for reasons: these rules apply, but may not be the ones that block"
SMALLER_CHANGES = "time ran out in the search for remedies: these work, but smaller ones may too"


def explanation_of(request: Request, heuristic: Heuristic, original: ClusterState) -> Explanation:
    """`original` is the state before any rewinding. `request.spared` only adds a second plan."""
    plain = replace(request, spared=())
    comparison = compare_with(plain, heuristic)
    best = comparison.optimal
    asks = (original.asks[ask.id] for ask in request.asks)
    waiting = [under_way(original, ask) for ask in asks if ask.triggered_preemption]
    rewound, blocked = original is not request.state, best.status == "blocked"
    reasons, doubts = _reasons(plain) if blocked else ([], [])
    remedies, more_doubts = _remedies(plain, heuristic) if blocked else ([], [])
    if len(request.asks) == 1:
        remedies = [_readdressed(remedy, request.asks[0].id) for remedy in remedies]
    return Explanation(
        question=request.question,
        status=best.status,
        summary=_summary(best, [] if rewound else waiting),
        reasons=reasons,
        funnel=_funnel(plain) if blocked else [],
        remedies=remedies,
        victims=Victims(plain, best).reasons() if best.victims else [],
        spared=_spared(request, best) if request.spared else None,
        under_way=waiting,
        rewound=rewound,
        verdict=comparison.verdict,
        cause=comparison.cause,
        comparison=comparison,
        warnings=[*comparison.warnings, *doubts, *more_doubts],
    )


def entry_key(request: Request, original: ClusterState) -> Hashable:
    """Equal for questions that one entry explains: asks of one queue that the same rules block."""
    plain, asked = replace(request, spared=()), request.question.ask
    if asked is None or original.asks[asked].triggered_preemption:
        return request.question
    if best_plan(plain).status == "blocked":
        return request.state.asks[asked].queue, tuple(reason.rule for reason in _reasons(plain)[0])
    return row_key(request.state, request.question)


@cached(MOST_ANSWERS, by_equivalence)
def _reasons(request: Request) -> tuple[list[Reason], list[str]]:
    oracle = Oracle(request.time_limit)
    return reasons_for(request, oracle), [FEWER_RULES] * oracle.unsure


@cached(MOST_ANSWERS, by_heuristic)
def _remedies(request: Request, heuristic: Heuristic) -> tuple[list[Remedy], list[str]]:
    oracle = Oracle(request.time_limit)
    return remedies_for(request, heuristic, oracle), [SMALLER_CHANGES] * oracle.unsure


def _readdressed(remedy: Remedy, ask: str) -> Remedy:
    edits = [e.model_copy(update={"names": [ask]}) if e.section == "asks" else e for e in remedy.edits]
    return remedy.model_copy(update={"edits": edits})


def _funnel(request: Request) -> list[FunnelStage]:
    """Of many asks, the oldest stands for all."""
    steps = list(stages(problem_of(request.state, request.single)))
    return [
        FunnelStage(
            rule=after.rule or "all",
            nodes=after.nodes,
            candidates=after.candidates,
            nodes_removed=before.nodes - after.nodes,
            candidates_removed=before.candidates - after.candidates,
        )
        for before, after in pairwise([steps[0], *steps])
    ]


def _summary(best: Plan, waiting: list[UnderWay]) -> str:
    if len(waiting) == 1 and len(best.placements) + len(best.unplaced) == 1:
        return waiting[0].message
    if best.status == "blocked":
        return f"blocked: {best.reason}"
    if best.status == "unknown":
        return "time ran out before a plan was found or ruled out"
    starts = f"starts {counted(len(best.placements), 'pod')} and " if best.unplaced else ""
    if not best.victims:
        return f"the best plan {starts}needs no eviction" + (
            f": it {action(best)}" if best.placements else ""
        )
    return f"the best plan {starts}{action(best)}: {listed(victim.title for victim in best.victims)}"


def _spared(request: Request, best: Plan) -> Spared:
    plan = best_plan(request)
    names = listed(pod.title for pod in running(request.state, request.spared))
    if not {victim.id for victim in best.victims}.intersection(request.spared):
        return Spared(message=f"sparing {names} costs nothing: the best plan does so already", plan=plan)
    if plan.status in ("blocked", "unknown"):
        outcome = "no legal plan is left" if plan.proven else "no plan was found in time"
    else:
        starts = f"starts {counted(len(plan.placements), 'pod')} and " if plan.unplaced else ""
        instead = f" ({listed(victim.title for victim in plan.victims)})" if plan.victims else ""
        outcome = (
            f"the best plan {starts}{action(plan)}{instead}: {price(plan.cost)} instead of {price(best.cost)}"
        )
    return Spared(message=f"if {names} must stay, {outcome}", plan=plan)
