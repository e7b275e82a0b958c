"""Whether the placed asks may run where the plan puts them, once the victims are gone."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

from preemption_planner.checker.victims import Losses, fault, freed_by, user_title
from preemption_planner.models.amounts import beyond, describe, lacking, minus, total
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.limits import Allowance, allowances
from preemption_planner.models.plan import Fault
from preemption_planner.models.scope import may_cancel
from preemption_planner.models.shares import share_of, user_usage
from preemption_planner.models.text import listed
from preemption_planner.rules.names import Rule

K = TypeVar("K", bound=Hashable)


def grouped(asks: Sequence[Ask], keys: Callable[[Ask], Sequence[K]]) -> dict[K, list[Ask]]:
    groups: dict[K, list[Ask]] = {}
    for ask in asks:
        for key in keys(ask):
            groups.setdefault(key, []).append(ask)
    return groups


def asked_by(asks: Sequence[Ask]) -> dict[str, int]:
    return total(ask.resources for ask in asks)


def titles(asks: Sequence[Ask]) -> str:
    return listed(ask.title for ask in asks)


def by_queue(ledger: Ledger, asks: Sequence[Ask]) -> dict[str, list[Ask]]:
    return grouped(asks, lambda ask: [queue.path for queue in ledger.tree.chain(ask.queue)])


def space_faults(
    ledger: Ledger,
    asks: Sequence[Ask],
    nodes: Mapping[str, str],
    on_node: Callable[[str], Sequence[Allocation]] = lambda _: (),
    under: Callable[[str], Sequence[Allocation]] = lambda _: (),
) -> Iterator[Fault]:
    """Room and queue maximums for these asks, counting the victims that the two functions give."""
    for node, there in grouped(asks, lambda ask: [nodes[ask.id]]).items():
        wanted = asked_by(there)
        free = ledger.free_on(ledger.node_number[node], wanted)
        if short := lacking(wanted, total([free, freed_by(on_node(node))])):
            yield fault(Rule.ROOM, f"{node} would still lack {describe(short)} for {titles(there)}")
    for path, below in by_queue(ledger, asks).items():
        limit = ledger.tree[path].max
        if limit and (
            over := beyond(limit, minus(ledger.held[path], freed_by(under(path))), asked_by(below))
        ):
            yield fault(Rule.QUEUE_MAX, f"{path} would be {describe(over)} over its max with {titles(below)}")


def node_faults(ledger: Ledger, ask: Ask, node_id: str) -> Iterator[Fault]:
    node = ledger.nodes[ledger.node_number[node_id]]
    if ask.required_node:
        if ask.required_node != node_id:
            yield fault(Rule.NODE_SELECTOR, f"{ask.title} requires {ask.required_node}, not {node_id}")
        return
    if not node.schedulable:
        yield fault(Rule.SCHEDULABLE, f"{node_id} is not schedulable")
    if not ask.selects(node):
        yield fault(Rule.NODE_SELECTOR, f"{node_id} does not match the selector or affinity of {ask.title}")
    if not ask.tolerates(node):
        yield fault(Rule.TAINT, f"{node_id} has a taint that {ask.title} does not tolerate")


def reservation_faults(
    ledger: Ledger, asks: Sequence[Ask], nodes: Mapping[str, str], cancelled: Collection[str]
) -> Iterator[Fault]:
    """`asks` are all those asked about: YuniKorn cancels for an ask even when it then fails to place it."""
    for ask in (ask for ask in asks if ask.id in nodes):
        for holder in ledger.rivals(nodes[ask.id], ask):
            reserved = f"{nodes[ask.id]} is reserved by {holder.title}"
            if holder.id in nodes:
                continue
            if may_cancel(ledger, ask, holder):
                if holder.id not in cancelled:
                    yield fault(Rule.RESERVATION, f"{reserved}, and the plan does not cancel that")
            elif not ask.required_node:
                yield fault(Rule.RESERVATION, f"{reserved}, which {ask.title} may not cancel")
    for key in cancelled:
        loser = ledger.asks.get(key)
        if loser is None or not loser.reserved_node:
            yield fault(Rule.WELL_FORMED, f"{key} has no reservation to cancel")
        elif not any(
            a.required_node in (None, loser.reserved_node) and may_cancel(ledger, a, loser) for a in asks
        ):
            yield fault(Rule.RESERVATION, f"the reservation of {loser.title} may not be cancelled")


def limit_faults(ledger: Ledger, placed: Sequence[Ask]) -> Iterator[Fault]:
    for ask in placed:
        if ask.over_application_limit:
            yield fault(Rule.APPLICATION_LIMIT, f"the application of {ask.title} may not start yet")
        if ask.required_node:
            for queue in ledger.tree.chain(ask.queue):
                if over := beyond(queue.max, ledger.held[queue.path], ask.resources):
                    message = (
                        f"{ask.title} takes {queue.path} {describe(over)} over its max before any eviction"
                    )
                    yield fault(Rule.QUEUE_MAX, message)
    bound: dict[Allowance, list[Ask]] = grouped(placed, lambda ask: allowances(ledger, ask))
    for allowance, asks in bound.items():
        added = asked_by([ask for ask in placed if allowance.covers(ledger, ask)])
        wanted = {kind: added.get(kind, 0) for kind in asked_by(asks)}
        if over := beyond(allowance.limit.max, allowance.held(ledger), wanted):
            who = user_title(allowance.holder) if allowance.kind == "user" else f"group {allowance.holder}"
            yield fault(
                Rule.USER_LIMIT, f"{who} would be {describe(over)} over the limit on {allowance.queue}"
            )


def by_share(ledger: Ledger, placed: Sequence[Ask]) -> dict[tuple[str, str], list[Ask]]:
    """The asks that a share binds, by leaf and user."""
    bound = [ask for ask in placed if ledger.tree[ask.queue].user_sharing and not ask.required_node]
    return grouped(bound, lambda ask: [(ask.queue, ask.user)])


def share_faults(losses: Losses, placed: Sequence[Ask]) -> Iterator[Fault]:
    ledger, groups = losses.ledger, by_share(losses.ledger, placed)
    usages = {leaf: user_usage(ledger, leaf) for leaf in {leaf for leaf, _ in groups}}
    for (leaf, user), asks in groups.items():
        usage = usages[leaf][user]
        lost = freed_by([victim for victim in losses.under.get(leaf, ()) if victim.user == user])
        over = beyond(share_of(ledger, leaf, user), minus(usage, lost), asked_by(asks))
        if over and (usage or len(asks) > 1):
            yield fault(
                Rule.USER_SHARE, f"{user_title(user)} would be {describe(over)} over their share of {leaf}"
            )


def gang_faults(asks: Sequence[Ask], started: Collection[str]) -> Iterator[Fault]:
    for members in grouped(asks, lambda ask: [ask.gang_key] if ask.gang else []).values():
        left = [member for member in members if member.id not in started]
        if 0 < len(left) < len(members):
            yield fault(Rule.GANG, f"a gang of {members[0].app} would start without {titles(left)}")
