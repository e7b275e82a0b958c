"""Many asks, one after another. The real order also depends on queue sorting and timing; this is ours."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from preemption_planner.models.amounts import counted
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.queue_tree import ROOT
from preemption_planner.models.scope import noted_priorities


class Turn(NamedTuple):
    """`ledger` is the cluster as the ask found it."""

    ledger: Ledger
    ask: Ask
    decision: Decision


def take_turns(
    ledger: Ledger, asks: Sequence[Ask], decide: Callable[[Ledger, Ask], Decision]
) -> Iterator[Turn]:
    """Asks that require a node go first, then higher priorities, then older asks."""

    def urgency(ask: Ask) -> tuple[bool, int, float, str]:
        return not ask.required_node, -noted_priorities(ledger.tree, ask)[ROOT], ask.created, ask.id

    state = ledger
    for ask in sorted(asks, key=urgency):
        decision = decide(state, ask)
        yield Turn(state, ask, decision)
        if decision.cancelled:
            state = state.cancelling(decision.cancelled)
        if decision.victims:
            state = state.marking(decision.victims, ask, decision.placements[ask.id])
        elif decision.placements:
            state = state.settling((), decision.placements)


def together(turns: Iterable[Turn]) -> Decision:
    decisions = [turn.decision for turn in turns]
    placements = {ask: node for decision in decisions for ask, node in decision.placements.items()}
    victims = tuple(victim for decision in decisions for victim in decision.victims)
    # An ask that is placed later has no more use for the reservation that it lost.
    cancelled = tuple(
        sorted({ask for decision in decisions for ask in decision.cancelled} - placements.keys())
    )
    stuck = [decision for decision in decisions if decision.status == "blocked"]
    if not stuck:
        return Decision("preempt" if victims else "fits", placements, victims, cancelled)
    reason = (
        f"gave up on {len(stuck):,} of {counted(len(decisions), 'ask')}; for the first, {stuck[0].reason}"
    )
    if len(stuck) == len(decisions):
        return Decision("blocked", cancelled=cancelled, gave_up_at=stuck[0].gave_up_at, reason=reason)
    return Decision("preempt" if victims else "fits", placements, victims, cancelled, reason=reason)
