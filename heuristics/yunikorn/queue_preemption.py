"""One attempt at queue preemption, stage by stage."""

from dataclasses import dataclass, field

import numpy as np

from preemption_planner.heuristics.yunikorn.admission import give_up, missing_headroom
from preemption_planner.heuristics.yunikorn.candidates import Candidates, find_candidates
from preemption_planner.heuristics.yunikorn.extra_victims import Extras, find_extras
from preemption_planner.heuristics.yunikorn.guarantees import Scratch
from preemption_planner.heuristics.yunikorn.node_choice import choose_node, considered_nodes
from preemption_planner.heuristics.yunikorn.node_passes import NodePlan
from preemption_planner.heuristics.yunikorn.ties import TieOrder
from preemption_planner.heuristics.yunikorn.trimming import trim
from preemption_planner.models.amounts import beyond, counted, describe, describe_size, total
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.scope import fence_of, may_cancel


@dataclass
class Attempt:
    """What each stage came to. The stages after one that failed are left empty."""

    ask: Ask
    candidates: Candidates
    passed_gate: bool = False
    cancelled: tuple[str, ...] = ()
    nodes_considered: int = 0
    plan: NodePlan | None = None
    extras: Extras = field(default_factory=Extras)
    evicted: list[Allocation] = field(default_factory=list)

    @property
    def listed(self) -> list[Allocation]:
        """The victims before trimming."""
        return [*self.plan.victims, *self.extras.victims] if self.plan else []


def attempt_preemption(ledger: Ledger, ask: Ask, ties: TieOrder = TieOrder.BY_ID) -> Attempt:
    """The last attempt is kept: the search for the cause of a loss asks for it again."""
    last: dict[TieOrder, Attempt] = ledger.remember("last attempt", dict)
    if ties not in last or last[ties].ask is not ask or last[ties].candidates.ledger is not ledger:
        last[ties] = _attempt(ledger, ask, ties)
    return last[ties]


def _attempt(ledger: Ledger, ask: Ask, ties: TieOrder) -> Attempt:
    candidates = find_candidates(ledger, ask, ties)
    attempt = Attempt(ask, candidates, _passes_gate(candidates, ask))
    if not attempt.passed_gate:
        return attempt
    # They go on every node, before it is known whether any node will be used.
    holders = (holder for held in ledger.reservations.values() for holder in held if holder.id != ask.id)
    attempt.cancelled = tuple(sorted(holder.id for holder in holders if may_cancel(ledger, ask, holder)))
    nodes = considered_nodes(ledger.cancelling(attempt.cancelled) if attempt.cancelled else ledger, ask)
    attempt.nodes_considered = int(np.count_nonzero(nodes))
    attempt.plan = choose_node(candidates, ask, nodes, has_headroom=not missing_headroom(ledger, ask))
    if attempt.plan:
        attempt.extras = find_extras(candidates, ask, attempt.plan)
        if attempt.extras.overdrawn is None:
            attempt.evicted = trim(ask.resources, attempt.listed)
    return attempt


def _passes_gate(candidates: Candidates, ask: Ask) -> bool:
    scratch = Scratch(candidates.ledger, ask)
    if scratch.can_absorb(ask.resources):
        return True
    # Victims leave other leaves, so they can only help with the guarantee of an ancestor.
    if not len(candidates.by_node) or candidates.ledger.tree[ask.queue].guaranteed:
        return False
    scratch.add(ask.queue, ask.resources)
    for leaf, amounts in candidates.ledger.columns.by_leaf(candidates.by_node).items():
        scratch.remove(leaf, amounts)
    return scratch.asker_within_guarantee()


def outcome(attempt: Attempt) -> Decision:
    if attempt.plan and attempt.evicted:
        placements = {attempt.ask.id: attempt.candidates.ledger.nodes[attempt.plan.node].id}
        return Decision("preempt", placements, tuple(pod.id for pod in attempt.evicted), attempt.cancelled)
    return give_up(*_failure(attempt), attempt.cancelled)


def _failure(attempt: Attempt) -> tuple[str, str]:
    """The step that gave up, and why."""
    ledger, ask, size = attempt.candidates.ledger, attempt.ask, describe_size(attempt.ask.resources)
    if not attempt.passed_gate:
        return "gate", _why_gate_is_shut(ledger, ask)
    if not attempt.nodes_considered:
        return (
            "nodes",
            f"no node is schedulable, matches the ask, is unreserved and is large enough for {size}",
        )
    if not len(attempt.candidates.by_node):
        return "candidates", f"no pod under {fence_of(ledger, ask)} may be evicted for {ask.queue}"
    if not attempt.plan:
        nodes, pods = counted(attempt.nodes_considered, "node"), len(attempt.candidates.by_node)
        return "node-passes", f"found no room for {size} on {nodes}, with {counted(pods, 'candidate')} in all"
    node = ledger.nodes[attempt.plan.node].id
    if attempt.extras.overdrawn is not None:
        over = describe({kind: -left for kind, left in attempt.extras.overdrawn.items() if left < 0})
        return "extra-victims", f"after its victims, {ask.queue} would be {over} above its guarantee"
    if not attempt.listed:
        return "extra-victims", f"{node} has room, but no victim was found to make room under the queue's max"
    freed = describe_size(total(pod.resources for pod in attempt.listed))
    return "trimming", f"the victims for {node} hold {freed}, less than the ask's {size}"


def _why_gate_is_shut(ledger: Ledger, ask: Ask) -> str:
    for queue in Scratch(ledger, ask).counted(ask.queue):
        if over := beyond(queue.guaranteed, ledger.usage[queue.path], ask.resources):
            return f"the ask would take {queue.path} {describe(over)} above its guarantee"
    return f"neither {ask.queue} nor a queue above it has a guarantee"
