"""More victims from the whole cluster, for as long as the asking queue's guarantee can absorb them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from preemption_planner.heuristics.yunikorn.candidates import Candidates
from preemption_planner.heuristics.yunikorn.guarantees import Scratch
from preemption_planner.heuristics.yunikorn.node_passes import NodePlan, Refusal
from preemption_planner.heuristics.yunikorn.trimming import is_final
from preemption_planner.models.amounts import total
from preemption_planner.models.columns import Mask
from preemption_planner.models.entries import Allocation, Ask

_BATCH = 512


@dataclass
class Extras:
    """`victims` leaves out those on other nodes, which trimming would drop, unless the node had room.

    `too_large` is the candidate that ended the search. `overdrawn` is what remains of the asking queue's
    guarantee, if that makes the whole attempt fail.
    """

    victims: list[Allocation] = field(default_factory=list)
    too_large: Refusal | None = None
    overdrawn: dict[str, int] | None = None


def _in_order(candidates: Candidates, spent: Mask) -> Iterator[Allocation]:
    """Passes quickly over the leaves that the caller marks as `spent` on the way."""
    ledger, rows = candidates.ledger, candidates.in_order()
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        yield from (ledger.columns.rows[row] for row in batch[~spent[ledger.leaf[batch]]].tolist())


def find_extras(candidates: Candidates, ask: Ask, plan: NodePlan) -> Extras:
    ledger, scratch, extras = candidates.ledger, Scratch(candidates.ledger, ask), Extras()
    for pod in plan.victims:
        scratch.remove(pod.queue, pod.resources)
    planned, freed = {pod.id for pod in plan.victims}, total(pod.resources for pod in plan.victims)
    unseen = {pod.id for pod in plan.candidates} - planned
    spent, appended = np.zeros(len(ledger.tree.paths), np.bool_), False
    # Only what the queue can absorb is added to it, so once within its guarantee it stays so.
    within, final = scratch.asker_within_guarantee(), is_final(ask.resources, freed)
    for pod in _in_order(candidates, spent):
        if within and (final or (plan.victims and not unseen)):
            break
        stays_listed = not plan.victims or pod.id in unseen
        unseen.discard(pod.id)
        if pod.id in planned:
            continue
        if not scratch.can_give(pod.queue):
            spent[ledger.tree.number[pod.queue]] = True
            continue
        scratch.remove(pod.queue, pod.resources)
        if not scratch.can_absorb(pod.resources):
            extras.too_large = Refusal(pod, scratch.remaining(ask.queue))
            scratch.add(pod.queue, pod.resources)
            break
        if scratch.remaining(ask.queue).keys().isdisjoint(pod.resources):
            scratch.add(pod.queue, pod.resources)
            continue
        scratch.add(ask.queue, pod.resources)
        appended, within = True, within or scratch.asker_within_guarantee()
        if stays_listed:
            extras.victims.append(pod)
            freed = total([freed, pod.resources])
            final = is_final(ask.resources, freed)
    if appended and not within:
        extras.overdrawn = scratch.remaining(ask.queue)
    return extras
