"""Every rule that a decision breaks."""

from collections.abc import Iterator, Sequence

from preemption_planner.checker import placements, relief
from preemption_planner.checker.rights import Rights
from preemption_planner.checker.victims import Losses, fault, resolve
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.plan import Fault
from preemption_planner.models.question import Question, asks_of
from preemption_planner.rules.names import Rule


def faults_in(ledger: Ledger, question: Question, decision: Decision) -> list[Fault]:
    """Empty if the decision is legal. Giving up is always legal."""
    if decision.status in ("blocked", "unknown") and not (decision.victims or decision.placements):
        return []
    losses, faults = resolve(ledger, decision.victims)
    if question.node is not None:
        faults += relief.node_faults(losses, question.node)
    elif question.queue is not None:
        faults += relief.queue_faults(losses, question.queue)
    else:
        faults += _ask_faults(losses, asks_of(ledger, question), decision)
    return list(dict.fromkeys(faults))


def has_its_room(ask: Ask) -> bool:
    """A placeholder holds this ask's room, so it starts without a placement."""
    return ask.replaces_placeholder and not ask.over_application_limit


def _ask_faults(losses: Losses, asked: Sequence[Ask], decision: Decision) -> Iterator[Fault]:
    ledger, known = losses.ledger, {ask.id for ask in asked}
    for key, node in decision.placements.items():
        if key not in known:
            yield fault(Rule.WELL_FORMED, f"the plan places {key}, which the question does not ask about")
        elif node not in ledger.node_number:
            yield fault(Rule.WELL_FORMED, f"the plan places {key} on {node}, which does not exist")
    asks = [ask for ask in asked if not has_its_room(ask)]
    placed = [ask for ask in asks if decision.placements.get(ask.id) in ledger.node_number]
    nodes = {ask.id: decision.placements[ask.id] for ask in placed}
    if asks and len(asks) == len(asked) and not decision.placements:
        yield fault(Rule.WELL_FORMED, f"the plan says `{decision.status}` but places no ask")
    yield from placements.space_faults(
        ledger,
        placed,
        nodes,
        lambda node: losses.on_node.get(node, ()),
        lambda path: losses.under.get(path, ()),
    )
    for ask in placed:
        yield from placements.node_faults(ledger, ask, nodes[ask.id])
    yield from placements.reservation_faults(ledger, asks, nodes, dict.fromkeys(decision.cancelled))
    yield from placements.limit_faults(ledger, placed)
    yield from placements.share_faults(losses, placed)
    yield from placements.gang_faults(asks, nodes)
    yield from losses.untouchables()
    yield from losses.split_gangs()
    if losses.real:
        yield from Rights(losses, asks, nodes).faults()
    if len(asks) > 1:
        for app in sorted({ask.app for ask in placed} & {victim.app for victim in losses.real}):
            yield fault(Rule.OWN_APPLICATION, f"the plan both evicts from {app} and places its asks")
