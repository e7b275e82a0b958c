"""Why taking asks in turn lost against planning them together."""

from collections.abc import Iterator

from preemption_planner.causes.names import Quirk
from preemption_planner.causes.setback import Setback
from preemption_planner.causes.yunikorn.blind_spots import shared_leaf, unknown_cost
from preemption_planner.causes.yunikorn.illegal import why_illegal
from preemption_planner.causes.yunikorn.missed import why_it_gave_up
from preemption_planner.causes.yunikorn.one_node import why_no_room
from preemption_planner.causes.yunikorn.short import why_too_little
from preemption_planner.heuristics.yunikorn.admission import refusal_to_preempt, settled_early
from preemption_planner.heuristics.yunikorn.engine import decide_ask
from preemption_planner.heuristics.yunikorn.queue_preemption import attempt_preemption
from preemption_planner.heuristics.yunikorn.turns import Turn, take_turns
from preemption_planner.models.amounts import counted
from preemption_planner.models.plan import Cause
from preemption_planner.models.text import listed
from preemption_planner.rules.names import Rule

_ABOUT_VICTIMS = Rule.GUARANTEE_FLOOR, Rule.PINNED, Rule.PRIORITY, Rule.FENCE, Rule.PREEMPTION_DISABLED


def many_asks_cause(setback: Setback, *, counts_free_space: bool) -> Cause | None:
    if setback.verdict == "excess":
        return _dearer(setback)
    if setback.verdict == "missed" and (cause := shared_leaf(setback)):
        return cause
    turns: Iterator[Turn] = take_turns(
        setback.ledger,
        setback.asks,
        lambda state, ask: decide_ask(state, ask, counts_free_space=counts_free_space),
    )
    # The turns are played again only as far as the first that went wrong.
    for turn in turns:
        if cause := _fault_in(setback, turn):
            return cause.model_copy(update={"message": f"for {turn.ask.title}: {cause.message}"})
    if setback.heuristic.collateral and (fault := setback.fault(*_ABOUT_VICTIMS)):
        return Quirk.NO_GANGS.because(f"evicts members of gangs, and the others die too: {fault.message}")
    result = setback.faults[0].message if setback.faults else f"it {setback.asks_placed()}"
    return Quirk.ONE_ASK_AT_A_TIME.because(f"decides for each ask without regard to the others, so {result}")


def _fault_in(setback: Setback, turn: Turn) -> Cause | None:
    if setback.verdict == "missed":
        return _turned_away(setback, turn) if turn.decision.status == "blocked" else None
    if not turn.decision.victims or turn.ask.required_node:
        return None
    attempt = attempt_preemption(turn.ledger, turn.ask)
    return why_too_little(attempt) if setback.verdict == "short" else why_illegal(attempt)


def _turned_away(setback: Setback, turn: Turn) -> Cause | None:
    state, ask, node = turn.ledger, turn.ask, setback.optimal.placements.get(turn.ask.id)
    if node is None:
        return None
    if ask.required_node:
        return why_no_room(state, ask, node)
    if settled_early(state, ask) or refusal_to_preempt(state, ask):
        return None
    attempt = attempt_preemption(state, ask)
    earlier = [
        rival.title for rival in state.rivals(node, ask) if rival not in setback.ledger.rivals(node, ask)
    ]
    if earlier and attempt.plan is None:
        return Quirk.ONE_ASK_AT_A_TIME.because(
            f"{node} stays reserved for {listed(earlier)}, which preempted there first, so the room that is "
            f"left over goes unused; it {setback.asks_placed()}"
        )
    running = [pod for pod in setback.best if state.live[state.columns.row_of[pod.id]]]
    return why_it_gave_up(attempt, node, [pod for pod in running if pod.queue != ask.queue])


def _dearer(setback: Setback) -> Cause:
    broken, fewest = len(setback.heuristic.gangs_broken), len(setback.optimal.gangs_broken)
    if broken > fewest:
        return Quirk.NO_GANGS.because(
            f"breaks {counted(broken, 'gang')} where the best plan breaks {fewest:,}, and "
            f"{setback.difference()}"
        )
    return unknown_cost(setback) or Quirk.ONE_ASK_AT_A_TIME.because(
        f"chooses a node and victims for each of {counted(len(setback.asks), 'ask')} without regard to the "
        f"others, and {setback.difference()}"
    )
