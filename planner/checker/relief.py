"""Plans that bring a node or a queue back within its limit."""

from collections.abc import Iterator

from preemption_planner.checker.victims import Losses, fault, freed_by
from preemption_planner.models.amounts import describe, lacking
from preemption_planner.models.overflow import node_excess, queue_excess
from preemption_planner.models.plan import Fault
from preemption_planner.rules.names import Rule


def node_faults(losses: Losses, node: str) -> Iterator[Fault]:
    ledger, there = losses.ledger, losses.on_node.get(node, [])
    if over := lacking(node_excess(ledger, ledger.node_number[node]), freed_by(there)):
        yield fault(Rule.ROOM, f"{node} would still be over its capacity by {describe(over)}")
    yield from losses.untouchables()
    yield from losses.split_gangs(pinned_members_stay=True)
    gangs = {victim.gang_key for victim in there if victim.gang}
    for victim in losses.real:
        if victim.node != node and victim.gang_key not in gangs:
            yield fault(Rule.PURPOSE, f"{victim.title} does not run on {node}")


def queue_faults(losses: Losses, path: str) -> Iterator[Fault]:
    tree, wanted = losses.ledger.tree, queue_excess(losses.ledger, path)
    if over := lacking(wanted, freed_by(losses.under.get(path, []))):
        yield fault(Rule.QUEUE_MAX, f"{path} would still be over its max by {describe(over)}")
    yield from losses.untouchables()
    yield from losses.split_gangs()
    for victim in losses.real:
        if not tree.is_under(victim.queue, path):
            yield fault(Rule.PURPOSE, f"{victim.title} is not under {path}")
    for queue in losses.under:
        protected = tree.is_under(queue, path) and wanted.keys() & tree[queue].guaranteed.keys()
        if protected and (broken := losses.floor(queue, wanted)):
            yield broken
    yield from losses.broken_budgets.values()
