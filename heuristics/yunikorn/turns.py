"""Many asks, one after another. The real order also depends on queue sorting and timing; this is ours."""

from collections.abc import Callable, Iterable, Sequence

from preemption_planner.heuristics.yunikorn.trace import Turn
from preemption_planner.models.amounts import counted
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.queue_tree import ROOT
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.scope import noted_priorities


def take_turns(
    state: ClusterState, asks: Sequence[Ask], decide: Callable[[ClusterState, Ask], Decision]
) -> Decision:
    """Asks that require a node go first, then higher priorities, then older asks."""

    def urgency(ask: Ask) -> tuple[bool, int, float, str]:
        return not ask.required_node, -noted_priorities(state.tree, ask)[ROOT], ask.created, ask.id

    state, turns = state.copy(), []
    for ask in sorted(asks, key=urgency):
        turns.append(Turn(ask, decide(state, ask)))
        turns[-1].apply(state)
    return _together(turns).after(*turns)


def _together(turns: Iterable[Turn]) -> Decision:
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
