"""A smallest set of rules that together block a question, each with its sentence."""

from dataclasses import replace
from functools import cache
from itertools import combinations

from preemption_planner.explaining.at_risk import floors_at_risk
from preemption_planner.explaining.conflict import floors_in_conflict
from preemption_planner.explaining.funnel import relevant
from preemption_planner.explaining.oracle import Oracle, irreducible
from preemption_planner.explaining.sentences import sentence
from preemption_planner.models.amounts import Amounts, counted, describe_size, total
from preemption_planner.models.explanation import Reason
from preemption_planner.models.question import is_one_gang
from preemption_planner.request import Request
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.names import Rule, Waived
from preemption_planner.rules.problem import Problem, placing, problem_of
from preemption_planner.rules.standing import Standing

# Of two sets of one size, the one with the earlier rules is named.
BLOCKERS = tuple(
    rule
    for rule in Rule
    if rule not in (Rule.OPPORTUNISTIC, Rule.SHARED_TYPE, Rule.PURPOSE, Rule.WELL_FORMED)
)
ON_SUMS = (Rule.QUEUE_MAX, Rule.USER_LIMIT, Rule.USER_SHARE, Rule.CLAIM)
FLOORS = (Rule.GUARANTEE_FLOOR, Rule.BUDGET, Rule.USER_SHARE)
MOST_MEMBERS_TRIED = 20


def all_but(rules: tuple[Rule, ...]) -> Waived:
    return frozenset(BLOCKERS).difference(rules)


def blocking_rules(request: Request, oracle: Oracle) -> tuple[Rule, ...]:
    """With every other rule set aside there is still no plan, and no fewer rules would do.

    A set that blocks must include a rule from every set whose removal unblocks. So the smallest set
    that meets all such sets found so far is tried, until one blocks.
    """

    @cache
    def unblocks(waived: Waived) -> bool:
        return bool(waived) and oracle.has_plan(request, waived) is not False

    ways_out: list[set[Rule]] = []
    while True:
        rules = _fewest_meeting(ways_out)
        if not unblocks(all_but(rules)):
            # With no rule at all, only a cluster without nodes blocks.
            return rules or (Rule.ROOM,)
        others = [rule for rule in BLOCKERS if rule not in rules]
        ways_out.append(set(irreducible(others, lambda some: unblocks(frozenset(some)))))


def _fewest_meeting(ways_out: list[set[Rule]]) -> tuple[Rule, ...]:
    # A rule that is a way out alone needs no search. When trials run out of time, every rule is one.
    certain = {rule for way in ways_out if len(way) == 1 for rule in way}
    unmet = [way for way in ways_out if not way & certain]
    seen = [rule for rule in BLOCKERS if any(rule in way for way in unmet)]
    more = next(
        some
        for size in range(len(seen) + 1)
        for some in combinations(seen, size)
        if all(way.intersection(some) for way in unmet)
    )
    return tuple(rule for rule in BLOCKERS if rule in certain or rule in more)


def reasons_for(request: Request, oracle: Oracle) -> list[Reason]:
    rules = blocking_rules(request, oracle)
    waived = all_but(rules)
    # A trial that runs out of time clears no rule, not even one that the question never meets.
    if request.together:
        told = {rule: _of_many(request, rule, waived) for rule in rules}
        if oracle.unsure:
            rules = tuple(rule for rule in rules if told[rule]) or rules
        pods = counted(len(request.waiting), "pod")
        return [
            Reason(rule=rule, message=told[rule] or f"the {pods} cannot all keep the rule `{rule}` at once")
            for rule in rules
        ]
    problem = problem_of(request.ledger, request.single, waived)
    floors: list[Floor] = []
    if set(rules) & set(FLOORS):
        floors = floors_in_conflict(problem, oracle.clock) or floors_at_risk(problem)
    if oracle.unsure:
        rules = tuple(rule for rule in rules if _applies(rule, problem, floors))
    return [Reason(rule=rule, message=sentence(rule, problem, floors)) for rule in rules]


def _applies(rule: Rule, problem: Problem, floors: list[Floor]) -> bool:
    if _shields(rule, problem) or any(floor.rule is rule for floor in floors):
        return True
    if rule is Rule.GANG:
        return problem.has_gangs
    if standing := problem.standing:
        return _bites(rule, standing) or (rule is Rule.USER_SHARE and bool(standing.share_floors))
    return rule is (Rule.QUEUE_MAX if problem.demands else Rule.ROOM)


def _bites(rule: Rule, standing: Standing) -> bool:
    """Whether the rule takes anything from this ask alone."""
    if rule is Rule.ROOM:
        return not (standing.ledger.has_room(standing.ask.resources) & standing.nodes()).any()
    return rule in (
        *standing.barred_by,
        *standing.disarmed_by,
        *(demand.rule for demand in standing.demands),
    ) or (rule in standing.node_filters and not standing.node_filters[rule].all())


def _shields(rule: Rule, problem: Problem) -> bool:
    return rule in problem.all_filters and bool((relevant(problem) & ~problem.all_filters[rule]).any())


def _of_many(request: Request, rule: Rule, waived: Waived) -> str | None:
    """In the words for the first ask that the rule stops, or for the asks as if they were one."""
    ledger, asks = request.ledger, request.waiting
    one_gang = is_one_gang(asks)
    whole = asks[0].model_copy(update={"resources": Amounts(total(ask.resources for ask in asks))})
    pods = counted(len(asks), "pod")
    if rule is Rule.GANG and one_gang:
        return f"the {pods} of its gang must start all at once"
    if rule in ON_SUMS and one_gang and _bites(rule, standing := Standing(ledger, whole, waived)):
        return f"with all {pods}, {sentence(rule, replace(placing(standing), waived=waived))}"
    distinct = {(a.queue, a.resources, a.may_preempt, a.created, a.node_selector): a for a in reversed(asks)}
    problems = [
        replace(placing(Standing(ledger, ask, waived)), waived=waived)
        for ask in list(distinct.values())[::-1][:MOST_MEMBERS_TRIED]
    ]
    for problem in problems:
        if problem.standing and (_bites(rule, problem.standing) or _shields(rule, problem)):
            return f"for {problem.standing.ask.title}: {sentence(rule, problem)}"
    if rule is Rule.ROOM:
        size = {kind: amount for kind, amount in whole.resources.items() if kind != "pods"}
        return f"the free room does not hold all {pods} ({describe_size(size)} in all)"
    if rule in (Rule.GUARANTEE_FLOOR, Rule.BUDGET):
        for problem in problems:
            if floors := [floor for floor in floors_at_risk(problem, many_asks=True) if floor.rule is rule]:
                return sentence(rule, problem, floors)
    if rule is Rule.GANG and (ledger.columns.gangs or any(ask.gang for ask in asks)):
        return sentence(rule, problems[0])
    return sentence(rule, problems[0]) if rule is Rule.OWN_APPLICATION else None
