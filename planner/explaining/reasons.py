"""A smallest set of rules that together block a question, each with its sentence."""

from collections.abc import Hashable
from functools import cache
from itertools import combinations, islice

from preemption_planner.explaining.at_risk import floors_at_risk
from preemption_planner.explaining.conflict import floors_in_conflict
from preemption_planner.explaining.oracle import Oracle, irreducible
from preemption_planner.models.amounts import Amounts, counted, describe_size, total
from preemption_planner.models.entries import Ask
from preemption_planner.models.explanation import Reason
from preemption_planner.models.policy.placement.wording import demand_of
from preemption_planner.models.policy.questions import is_one_gang
from preemption_planner.models.rule_names import BETWEEN_PODS, Rule, Waived, all_rules
from preemption_planner.planning.request import Request
from preemption_planner.rules.eligibility import AskEligibility, problem_of
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.funnel import relevant
from preemption_planner.rules.problem import Problem, allowed_nodes
from preemption_planner.rules.registry import RULES, ask_key, sentence

# Of two sets of one size, the one with the earlier rules is named: those about the ask, then its victims.
_ABOUT_THE_ASK = (
    *(Rule.ROOM, Rule.QUEUE_MAX, Rule.APPLICATION_LIMIT, Rule.USER_LIMIT, Rule.USER_SHARE, Rule.SCHEDULABLE),
    *(
        Rule.NODE_SELECTOR,
        Rule.TAINT,
        *BETWEEN_PODS,
        Rule.RESERVATION,
        Rule.PARTITION_SWITCH,
        Rule.RIPE,
        Rule.CLAIM,
    ),
)
BLOCKERS = tuple(rule for rule in all_rules(*_ABOUT_THE_ASK) if rule in RULES)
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
        return bool(waived) and (oracle.gives_up() or oracle.has_plan(request, waived) is not False)

    ways_out: list[set[Rule]] = []
    while not (ways_out and oracle.gives_up()):
        rules = _fewest_meeting(ways_out)
        if not unblocks(all_but(rules)):
            # With no rule at all, only a cluster without nodes blocks.
            return rules or (Rule.ROOM,)
        others = [rule for rule in BLOCKERS if rule not in rules]
        ways_out.append(set(irreducible(others, lambda some: unblocks(frozenset(some)))))
    return BLOCKERS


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
        pods = counted(len(request.waiting), request.state.terms.pod)
        return [
            Reason(rule=rule, message=told[rule] or f"the {pods} cannot all keep the rule `{rule}` at once")
            for rule in rules
        ]
    problem = problem_of(request.state, request.single, waived)
    floors: list[Floor] = []
    if set(rules) & set(FLOORS):
        floors = floors_in_conflict(problem, oracle.deadline) or floors_at_risk(problem)
    if oracle.unsure:
        rules = tuple(rule for rule in rules if _applies(rule, problem, floors))
    return [Reason(rule=rule, message=sentence(rule, problem, floors)) for rule in rules]


def _applies(rule: Rule, problem: Problem, floors: list[Floor]) -> bool:
    if _shields(rule, problem) or any(floor.rule is rule for floor in floors):
        return True
    if rule is Rule.GANG:
        return problem.has_gangs
    if problem.has_ask:
        return _bites(rule, problem) or any(f.rule is rule and f.user is not None for f in problem.floors)
    return rule is (Rule.QUEUE_MAX if problem.demands else Rule.ROOM)


def _bites(rule: Rule, problem: Problem) -> bool:
    """Whether the rule takes anything from this ask alone."""
    state, ask, filters = problem.state, problem.ask, problem.node_filters
    if rule is Rule.ROOM:
        return not (state.has_room(ask.resources) & allowed_nodes(state, ask, filters.values())).any()
    if rule in BETWEEN_PODS:
        return any(each.rule is rule and not each.holds().all() for each in problem.conditions)
    limiting = (*problem.blocked_by, *problem.preemption_denied_by, *(d.rule for d in problem.demands))
    return rule in limiting or (rule in filters and not filters[rule].all())


def _shields(rule: Rule, problem: Problem) -> bool:
    return rule in problem.all_filters and bool((relevant(problem) & ~problem.all_filters[rule]).any())


def _of_many(request: Request, rule: Rule, waived: Waived) -> str | None:
    """In the words for the first ask that the rule stops, or for the asks as if they were one."""
    state, asks = request.state, request.waiting
    one_gang = is_one_gang(asks)
    whole = asks[0].model_copy(update={"resources": Amounts(total(ask.resources for ask in asks))})
    pods = counted(len(asks), state.terms.pod)
    if rule is Rule.GANG and one_gang:
        return f"the {pods} of its gang must start all at once"
    if (
        rule in ON_SUMS
        and one_gang
        and _bites(rule, as_one := AskEligibility(state, whole, waived).problem())
    ):
        return f"with all {pods}, {sentence(rule, as_one)}"
    distinct: dict[Hashable, Ask] = {}
    for ask in asks:
        distinct.setdefault(ask_key(state, ask), ask)
    problems = [
        AskEligibility(state, ask, waived).problem() for ask in islice(distinct.values(), MOST_MEMBERS_TRIED)
    ]
    for problem in problems:
        if _bites(rule, problem) or _shields(rule, problem):
            return f"for {problem.ask.title}: {sentence(rule, problem)}"
    if rule in BETWEEN_PODS and (own := [c for p in problems for c in p.conditions if c.rule is rule]):
        return f"the {pods} cannot all keep {demand_of(own[0])}"
    if rule is Rule.ROOM:
        size = {kind: amount for kind, amount in whole.resources.items() if kind != "pods"}
        return f"the free room does not hold all {pods} ({describe_size(size)} in all)"
    if rule in (Rule.GUARANTEE_FLOOR, Rule.BUDGET):
        for problem in problems:
            if floors := [floor for floor in floors_at_risk(problem, many_asks=True) if floor.rule is rule]:
                return sentence(rule, problem, floors)
    if rule is Rule.GANG and (state.table.gangs or any(ask.gang for ask in asks)):
        return sentence(rule, problems[0])
    return sentence(rule, problems[0]) if rule is Rule.OWN_APPLICATION else None
