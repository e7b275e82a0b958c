"""What YuniKorn tests before it thinks of preemption: limits, headroom, free space and the ask's age."""

import numpy as np

from preemption_planner.models.amounts import beyond, describe, describe_size
from preemption_planner.models.columns import Mask
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.limits import exceeded
from preemption_planner.models.queue_tree import ROOT
from preemption_planner.models.scope import wait_left
from preemption_planner.models.times import human_duration


def give_up(step: str, reason: str, cancelled: tuple[str, ...] = ()) -> Decision:
    return Decision("blocked", cancelled=cancelled, gave_up_at=step, reason=reason)


def settled_early(ledger: Ledger, ask: Ask) -> Decision | None:
    """The answer for an ask that never gets as far as looking at nodes."""
    if ask.over_application_limit:
        return give_up("application-limit", f"{ask.queue} already runs as many applications as it may")
    if ask.replaces_placeholder:
        return Decision("fits", reason="a placeholder already holds its room")
    for allowance in exceeded(ledger, ask):
        over = describe(beyond(allowance.limit.max, allowance.held(ledger), ask.resources))
        holder = f"{allowance.kind} {allowance.holder}".strip()
        return give_up("user-limit", f"{holder} would be {over} above its limit in {allowance.queue}")
    return None


def missing_headroom(ledger: Ledger, ask: Ask) -> tuple[str, dict[str, int]] | None:
    """The nearest queue that the ask would take above its maximum, and by how much."""
    maximums = [(queue.path, queue.max) for queue in ledger.tree.chain(ask.queue) if queue.max]
    for path, maximum in (*maximums, (ROOT, ledger.capacity)):
        if over := beyond(maximum, ledger.held[path], ask.resources):
            return path, over
    return None


def unreserved(ledger: Ledger, ask: Ask) -> Mask:
    """The nodes that the ask may use and that no other ask has reserved."""
    nodes = ledger.usable(ask)
    for node, holders in ledger.reservations.items():
        if len(holders) > 1 or holders[0].id != ask.id:
            nodes[ledger.node_number[node]] = False
    return nodes


def fitting_node(ledger: Ledger, ask: Ask) -> str | None:
    """A node where the ask can start at once: the one it has reserved, or else the first by id."""
    fitting = unreserved(ledger, ask) & ledger.has_room(ask.resources)
    if ask.reserved_node and fitting[ledger.node_number[ask.reserved_node]]:
        return ask.reserved_node
    return ledger.nodes[int(np.argmax(fitting))].id if fitting.any() else None


def already_triggered(cancelled: tuple[str, ...] = ()) -> Decision:
    reason = "the ask has had victims evicted already, and waits for them to go"
    return give_up("already-triggered", reason, cancelled)


def refusal_to_preempt(ledger: Ledger, ask: Ask) -> Decision | None:
    """Why queue preemption is not even tried."""
    if not ledger.snapshot.preemption_enabled:
        return give_up("preemption-off", "preemption is switched off for the partition")
    if not ask.may_preempt:
        reason = f"there is no room for {describe_size(ask.resources)}, and the ask may not preempt"
        return give_up("may-not-preempt", reason)
    if ask.triggered_preemption:
        return already_triggered()
    if wait_left(ledger, ask):
        delay = human_duration(ledger.tree.delay(ask.queue))
        return give_up("delay", f"the ask is younger than the preemption delay of {ask.queue}, {delay}")
    return None
