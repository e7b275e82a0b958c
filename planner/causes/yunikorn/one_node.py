"""Causes on a required node and on a shrunken one, where pods are taken in the same fixed order."""

from collections.abc import Sequence

from preemption_planner.causes.names import Quirk
from preemption_planner.causes.needs import Need, first_that_suffice, needs_of
from preemption_planner.causes.setback import Setback, in_types, pods_and_size
from preemption_planner.causes.yunikorn.blind_spots import gang_mates, unknown_cost
from preemption_planner.causes.yunikorn.missed import cluster_headroom
from preemption_planner.heuristics.yunikorn.node_shrink import clean_up_node, shrink_target
from preemption_planner.heuristics.yunikorn.required_node import (
    preempt_on_required_node,
    required_candidates,
    take_until_covered,
)
from preemption_planner.heuristics.yunikorn.ties import TieOrder
from preemption_planner.models.amounts import describe, describe_size, lacking
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.overflow import node_excess
from preemption_planner.models.plan import Cause
from preemption_planner.models.text import listed


def victims_of(ledger: Ledger, decision: Decision) -> list[Allocation]:
    return [ledger.columns.rows[ledger.columns.row_of[key]] for key in decision.victims]


def why_no_room(ledger: Ledger, ask: Ask, node: str) -> Cause | None:
    """For an ask that got nothing on its required node."""
    if cause := cluster_headroom(ledger, ask):
        return cause
    number = ledger.node_number[node]
    taken, missing = take_until_covered(
        required_candidates(ledger, ask, number, TieOrder.BY_ID), ask.resources
    )
    over = lacking(dict.fromkeys(ask.resources, 0), ledger.free_on(number, ask.resources))
    if missing or not over:
        return None
    return Quirk.VICTIMS_ALONE_COVER.because(
        f"stops at {pods_and_size(taken)}, which covers the ask; {node} is already {describe(over)} over its "
        "capacity, so that is too little, and nothing is evicted"
    )


def required_node_cause(setback: Setback, ask: Ask, node: str, *, counts_free_space: bool) -> Cause | None:
    ledger = setback.ledger
    if setback.verdict == "missed":
        return why_no_room(ledger, ask, node)
    decision = preempt_on_required_node(
        ledger, ask, node, TieOrder.BY_ID, counts_free_space=counts_free_space
    )
    chosen, needs = victims_of(ledger, decision), needs_of(ledger, ask, node)
    if (cause := gang_mates(setback, chosen)) or setback.verdict != "excess":
        return cause
    enough = first_that_suffice(needs, chosen)
    if setback.is_mostly_saved_by(enough):
        return Quirk.VICTIMS_ALONE_COVER.because(
            f"needs only {needs[0]}, which {pods_and_size(enough)} would free, but it also evicts "
            f"{pods_and_size(chosen[len(enough) :])} so that the victims alone cover "
            f"{describe_size(ask.resources)}"
        )
    return _fixed_order(setback, enough)


def shrink_cause(setback: Setback, node: str) -> Cause | None:
    ledger, number = setback.ledger, setback.ledger.node_number[node]
    chosen = victims_of(ledger, clean_up_node(ledger, node, TieOrder.BY_ID))
    need, target = Need(node, True, node_excess(ledger, number)), shrink_target(ledger, number)
    aim = f"sets out to free the capacity that {node} lost, {describe(target)}"
    if setback.verdict in ("missed", "short"):
        left = need.after(chosen).amounts
        if lacking(target, need.freed_by(chosen)) or not lacking(need.amounts, target):
            return None
        return Quirk.LOST_CAPACITY.because(
            f"{aim}, but the node is over by {in_types(need.amounts, left)}; {describe(left)} is left"
        )
    if (cause := gang_mates(setback, chosen)) or setback.verdict != "excess":
        return cause
    enough = first_that_suffice([need], chosen)
    if setback.is_mostly_saved_by(enough):
        return Quirk.LOST_CAPACITY.because(
            f"{aim}, though it is over by only {describe(need.amounts)}; it {setback.difference()}"
        )
    return _fixed_order(setback, enough)


def _fixed_order(setback: Setback, enough: Sequence[Allocation]) -> Cause:
    taken = {pod.id for pod in enough}
    spared = [pod for pod in setback.best if pod.originator and not pod.opt_out and pod.id not in taken]
    early = [pod for pod in enough if pod.opt_out]
    if setback.level == "opt_out" and spared and early:
        return Quirk.OPT_OUT_BEFORE_ORIGINATOR.because(
            f"takes the opted-out {listed(pod.title for pod in early)} before the originator "
            f"{spared[0].title}, and {setback.difference()}"
        )
    return unknown_cost(setback) or Quirk.ORDER_IGNORES_SIZE.because(
        f"goes by kind, priority and age, never by size, and so takes {pods_and_size(enough)}; "
        f"{setback.alternative()}"
    )
