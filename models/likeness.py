"""When two asks are the same question."""

from collections.abc import Hashable

from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.scope import wait_left


def ask_shape(ledger: Ledger, ask: Ask) -> Hashable:
    """Equal for asks that the rules cannot tell apart when each is asked about alone."""
    chain = ledger.tree.chain(ask.queue)
    shared = chain[0].user_sharing is not None
    return (
        ask.queue,
        ask.resources,
        ask.priority,
        (ask.user, ask.groups) if shared or any(queue.limits for queue in chain) else None,
        ask.app if shared else None,
        ask.gang_key,
        wait_left(ledger, ask),
        ask.may_preempt,
        ask.triggered_preemption,
        ask.replaces_placeholder,
        ask.over_application_limit,
        ask.required_node,
        ask.node_selector,
        ask.node_affinity,
        ask.tolerations,
        ask.id if ask.reserved_node else None,
    )
