"""The best legal plan for any question, and the greedy baseline."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from preemption_planner.checker.check import faults_in
from preemption_planner.explaining.sentences import one_line
from preemption_planner.models.amounts import Amounts, counted, lacking, total
from preemption_planner.models.decision import Decision
from preemption_planner.models.overflow import node_excess, node_limit, queue_excess
from preemption_planner.models.plan import Closest, Cost, Plan
from preemption_planner.request import Request
from preemption_planner.rules.cost import Tariff
from preemption_planner.rules.problem import problem_of
from preemption_planner.solver.clock import SECONDS_PER_POD, Clock, without_long_pauses
from preemption_planner.solver.closest import closest
from preemption_planner.solver.search import Choice, Search
from preemption_planner.solver.ties import break_ties
from preemption_planner.together.brief import Brief, Draft
from preemption_planner.together.in_turn import in_turn
from preemption_planner.together.search import Together
from preemption_planner.writeup import as_victims, cost_of, running, write_up


@dataclass(frozen=True)
class Answer:
    decision: Decision
    proven: bool = False
    bound: Cost | None = None
    most_placeable: int | None = None
    closest: Closest | None = None


def shared(request: Request, name: Hashable, work: Callable[[Request], Answer]) -> Answer:
    """Asks of one shape share one answer."""
    answer = request.ledger.remember((name, request.likeness), lambda: work(request))
    if len(request.asks) == 1 and answer.decision.placements:
        placements = {request.asks[0].id: next(iter(answer.decision.placements.values()))}
        return replace(answer, decision=replace(answer.decision, placements=placements))
    return answer


def best_plan(request: Request) -> Plan:
    with without_long_pauses(request.time_limit):
        return _checked(request, shared(request, "optimal", _best))


def _checked(request: Request, answer: Answer) -> Plan:
    if faults := faults_in(request.ledger, request.question, answer.decision):
        raise AssertionError(f"the planner broke its own rules; please report this: {faults[0].message}")
    return write_up(
        request,
        answer.decision,
        "optimal",
        proven=answer.proven,
        bound=answer.bound,
        most_placeable=answer.most_placeable,
        closest=answer.closest,
        spared=list(request.spared),
    )


def brief_for(request: Request) -> Brief:
    return Brief(request.ledger, request.waiting, request.objective, spared=request.spared_rows)


def _search(request: Request, clock: Clock, *, exact: bool) -> Search:
    problem = problem_of(request.ledger, request.single, spared=request.spared_rows)
    tariff = Tariff(request.ledger, request.objective, soft_budgets=problem.soft_budgets)
    return Search(problem, tariff, clock, exact=exact).run()


def _decision(search: Search, choice: Choice) -> Decision:
    problem = search.problem
    victims = tuple(problem.ledger.columns.rows[row].id for row in problem.rows(choice.units))
    placements = {problem.standing.ask.id: problem.node_id(choice.site)} if problem.standing else {}
    return Decision("preempt" if victims else "fits", placements, victims, problem.cancelled(choice.site))


def _nothing_to_place(request: Request) -> Decision | None:
    if request.is_about_asks and not request.waiting:
        return Decision(
            "fits", reason="a placeholder holds its room" if request.asks else "nothing is pending"
        )
    return None


def _best(request: Request) -> Answer:
    clock = Clock(request.time_limit)
    if decision := _nothing_to_place(request):
        return Answer(decision, proven=True)
    if request.together:
        return _best_together(
            request, clock.less(min(clock.left / 2, 6 * SECONDS_PER_POD * len(request.asks)))
        )
    search = _search(request, clock, exact=True)
    bound = None if search.proven else search.tariff.as_bound(search.bound)
    if search.best is not None:
        decision = _decision(search, break_ties(search, search.best))
        return Answer(decision if search.proven else _out_of_time(request, decision), search.proven, bound)
    if not search.proven:
        return Answer(_out_of_time(request, Decision("unknown")), bound=bound)
    blocked = Decision("blocked", reason=one_line(search.problem))
    if request.is_about_asks:
        return Answer(blocked, True)
    nearest = _closest(request, search, clock)
    doubt = f"within the time limit of {request.time_limit:g} s, the closest plan was not proven closest"
    return Answer(replace(blocked, warnings=() if nearest.proven else (doubt,)), True, closest=nearest)


def _out_of_time(request: Request, decision: Decision) -> Decision:
    outcome = (
        "no plan was found or ruled out"
        if decision.status == "unknown"
        else "the plan is legal but not proven best"
    )
    return replace(decision, warnings=(f"the time limit of {request.time_limit:g} s ran out: {outcome}",))


def _closest(request: Request, search: Search, clock: Clock) -> Closest:
    ledger, question = request.ledger, request.question
    if question.node is not None:
        node = ledger.node_number[question.node]
        limits, excess = node_limit(ledger, node), node_excess(ledger, node)
    else:
        limits, excess = ledger.tree[question.queue or ""].max, queue_excess(ledger, question.queue or "")
    units, proven = closest(
        search.supply, limits, clock.less(SECONDS_PER_POD * len(search.supply.anywhere[0]) * 0.6)
    )
    keys = tuple(ledger.columns.rows[row].id for row in search.problem.rows(units))
    # The first fault is the excess that is left.
    if faults := faults_in(ledger, question, Decision("preempt", victims=keys))[1:]:
        raise AssertionError(f"the planner broke its own rules; please report this: {faults[0].message}")
    victims = running(ledger, keys)
    freed = total(victim.resources for victim in victims if question.node in (None, victim.node))
    left = Amounts(lacking(excess, freed))
    return Closest(victims=as_victims(victims), cost=cost_of(ledger, victims), excess=left, proven=proven)


def _best_together(request: Request, clock: Clock) -> Answer:
    search = Together(brief_for(request), clock).run()
    decision = search.brief.decision(search.draft)
    if not search.proven:
        decision = _out_of_time(request, decision if decision.placements else Decision("unknown"))
        return Answer(decision, False, search.brief.tariff.as_bound(search.cost_bound), search.most_placeable)
    if not decision.placements:
        decision = replace(decision, reason=_none_can_start(search.brief))
    return Answer(decision, proven=True)


def _none_can_start(brief: Brief) -> str:
    for kind in brief.kinds:
        if not kind.nodes.any():
            problem = problem_of(brief.ledger, brief.question.model_copy(update={"ask": kind.ask.id}))
            if not Search(problem, Tariff(brief.ledger, None), Clock(0), exact=False).possible.any():
                return f"{kind.ask.title}: {one_line(problem)}"
    if len(brief.turns(brief.asks)) == 1:
        return f"no legal plan starts all {counted(len(brief.asks), 'pod')} of the gang at once"
    return "no legal plan starts any of them"


def greedy_decision(request: Request) -> Decision:
    """It always runs to its end, so that its answer never depends on the machine."""
    clock = Clock(float("inf"))
    if decision := _nothing_to_place(request):
        return decision
    if request.together:
        brief = brief_for(request)
        decision = brief.decision(in_turn(brief, Draft(), clock, exact=False))
    else:
        search = _search(request, clock, exact=False)
        decision = _decision(search, search.best) if search.best else Decision("blocked")
    if decision.status == "blocked":
        return replace(decision, gave_up_at="greedy", reason="the greedy rule finds no legal victims")
    return decision
