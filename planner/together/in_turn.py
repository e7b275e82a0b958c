"""Placing asks one after another, each in the cluster that the earlier ones leave."""

from collections.abc import Callable, Sequence
from functools import partial

from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.rules.cost import Tariff
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import Problem, placing
from preemption_planner.rules.standing import Standing
from preemption_planner.solver.clock import Clock
from preemption_planner.solver.search import Search
from preemption_planner.solver.ties import break_ties
from preemption_planner.together.brief import Brief, Draft, Kind

# From the cluster as it is and the plan so far, to what one turn adds, if it can.
Turn = Callable[[Ledger, Draft], Draft | None]


def settled(ledger: Ledger, draft: Draft) -> Ledger:
    victims = [ledger.columns.rows[row].id for row in draft.rows]
    return ledger.settling(victims, {key: ledger.nodes[node].id for key, node in draft.placements.items()})


def play(brief: Brief, draft: Draft, turns: Sequence[Turn], clock: Clock, *, whole_gangs: bool) -> Draft:
    """Add each turn that keeps the plan legal as a whole.

    A turn that is legal by itself can still undo an earlier one's claim or floor. That is rare, so
    turns are checked in runs, and a run that fails is played again one turn at a time.
    """
    ledger, done, careful_until = settled(brief.ledger, draft), 0, 0
    while done < len(turns) and not clock.expired:
        run = 1 if done < careful_until else 1 + len(draft.placements) // 4
        trial, after = draft, ledger
        for turn in turns[done : done + run]:
            if not clock.expired and (step := turn(after, trial)):
                trial, after = trial.plus(step), settled(after, step)
        if trial is draft or brief.is_legal(trial, whole_gangs=whole_gangs):
            draft, ledger = trial, after
        elif run > 1:
            careful_until = done + run
            continue
        done += run
    return draft


def take_victims(
    brief: Brief,
    problem: Problem,
    asks: Sequence[Ask],
    so_far: Draft,
    clock: Clock,
    *,
    exact: bool,
    ties: bool,
) -> Draft | None:
    """Solve one turn's problem, keeping clear of the applications that the plan starts."""
    ledger = problem.ledger
    apps = {ask.app for ask in asks}
    if apps & ledger.columns.apps[0].keys() and any(
        ledger.columns.rows[row].app in apps for row in so_far.rows
    ):
        return None
    apps |= {ask.app for ask in ledger.started}
    problem.spared, problem.waived = [*problem.spared, *brief.spared, *brief.rows_of_apps(apps)], brief.waived
    if Rule.ROOM in brief.waived:
        problem.need[:] = 0
    tariff = Tariff(ledger, brief.objective, soft_budgets=problem.soft_budgets)
    search = Search(problem, tariff, clock, exact=exact).run(patient=False)
    if search.best is None:
        return None
    choice = break_ties(search, search.best) if ties else search.best
    node = int(problem.nodes[choice.site])
    return Draft({ask.id: node for ask in asks}, tuple(problem.rows(choice.units)))


def in_turn(
    brief: Brief,
    draft: Draft,
    clock: Clock,
    *,
    among: Sequence[Ask] | None = None,
    exact: bool = True,
    ties: bool = False,
) -> Draft:
    """Give each ask that `draft` leaves out its own best plan, or with `exact` false its greedy one.

    With `among`, only those get a turn, and gangs may be left incomplete.
    """
    stuck: dict[Kind, int] = {}

    def turn(asks: list[Ask], ledger: Ledger, so_far: Draft) -> Draft | None:
        kind, added = brief.kind_of[asks[0].id], Draft()
        # An ask like one that just failed fails too, until something has changed.
        if stuck.get(kind) == len(so_far.placements):
            return None
        stuck[kind] = len(so_far.placements)
        for ask in asks:
            standing = Standing(ledger, ask, brief.waived)
            if not brief.kind_of[ask.id].armed:
                standing.disarmed_by = [Rule.RIPE]
            step = take_victims(
                brief, placing(standing), [ask], so_far.plus(added), clock, exact=exact, ties=ties
            )
            if step is None or (clock.expired and ask is not asks[-1]):
                return None
            added = added.plus(step)
            ledger = ledger if ask is asks[-1] else settled(ledger, step)
        return added

    waiting = brief.turns(ask for ask in among or brief.asks if ask.id not in draft.placements)
    return play(brief, draft, [partial(turn, asks) for asks in waiting], clock, whole_gangs=among is None)
