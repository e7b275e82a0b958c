"""Changes to the pending pods, and waiting. Those of a gang change together."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from preemption_planner.models.amounts import counted, spell
from preemption_planner.models.edits import APPEND, Edit
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.question import is_one_gang
from preemption_planner.models.scope import RESERVATION_GRACE, wait_left
from preemption_planner.models.snapshot import lineage
from preemption_planner.models.times import human_duration
from preemption_planner.remedies.lever import Family, Lever, beside_today, grain_of, switch

# Kubernetes keeps higher priorities for its own pods.
HIGHEST_PRIORITY = 10**9
# A pod that is shrunk by more than this factor is another job.
MOST_SHRINKING = 8


def for_asks(ledger: Ledger, asks: Sequence[Ask]) -> Iterator[Lever]:
    it = "the pod" if len(asks) == 1 else "the gang's pods" if is_one_gang(asks) else "the pods"
    yield from _waiting(ledger, asks)
    for field, value, family, words in (
        (
            "over_application_limit",
            False,
            Family.APPLICATION_LIMIT,
            "raise maxapplications to admit its application",
        ),
        (
            "may_preempt",
            True,
            Family.MAY_PREEMPT,
            f"let {it} preempt (preemptionPolicy: PreemptLowerPriority)",
        ),
        ("triggered_preemption", False, Family.MAY_PREEMPT, f"submit {it} anew, to preempt a second time"),
    ):
        if names := [ask.id for ask in asks if getattr(ask, field) != value]:
            yield switch(family, words, "asks", names, [field], value)
    yield from _priority(ledger, asks, it)
    for kind in dict.fromkeys(kind for ask in asks for kind in ask.resources if kind != "pods"):
        yield from _shrinking(ledger, asks, kind, it)
    names = [ask.id for ask in asks if not ask.required_node]
    if any(ask.node_selector for ask in asks):
        yield switch(Family.SELECTOR, f"drop the node selector of {it}", "asks", names, ["node_selector"], {})
    if any(ask.node_affinity for ask in asks):
        yield switch(Family.SELECTOR, f"drop the node affinity of {it}", "asks", names, ["node_affinity"], [])
    repelling = np.flatnonzero(~np.logical_and.reduce([ledger.tolerated(ask) for ask in asks])).tolist()
    for key in sorted({taint.key for n in repelling for taint in ledger.nodes[n].taints if taint.repels}):
        words, toleration = f"let {it} tolerate the taint {key}", {"key": key, "operator": "Exists"}
        yield switch(Family.TOLERATE, words, "asks", names, ["tolerations", APPEND], {**toleration})


def _waiting(ledger: Ledger, asks: Sequence[Ask]) -> Iterator[Lever]:
    holders = (holder for held in ledger.reservations.values() for holder in held)
    waits = [
        *(wait_left(ledger, ask) for ask in asks),
        *(holder.created + RESERVATION_GRACE + 1 - ledger.now for holder in holders),
    ]
    if (longest := math.ceil(max(waits))) > 0:
        edit = Edit(section="snapshot", path=["now"], before=ledger.now)
        yield Lever(
            Family.WAIT,
            "wait",
            lambda seconds: [edit.model_copy(update={"value": ledger.now + seconds})],
            human_duration,
            extreme=longest,
        )
    # The room of marked pods is promised, so only an ask that it is promised to can wait for it.
    winners = [ask for ask in asks if ask.triggered_preemption]
    nodes = {ask.reserved_node or ask.required_node for ask in winners}
    capped = {queue.path for ask in winners for queue in ledger.tree.chain(ask.queue) if queue.max}
    marked = (ledger.columns.rows[row] for row in np.flatnonzero(ledger.columns.preempted).tolist())
    if leaving := [pod.id for pod in marked if pod.node in nodes or capped.intersection(lineage(pod.queue))]:
        words = f"wait for the {counted(len(leaving), 'pod')} marked as preempted to leave"
        yield switch(Family.VICTIMS_LEAVE, words, "allocations", leaving, [], None)


def _priority(ledger: Ledger, asks: Sequence[Ask], it: str) -> Iterator[Lever]:
    lowest = min(ask.priority for ask in asks)
    rivals = (holder.priority + 1 for held in ledger.reservations.values() for holder in held)
    offsets = sum(abs(queue.priority_offset) for queue in ledger.snapshot.queues)
    top = min(
        HIGHEST_PRIORITY, max([int(ledger.columns.priority.max(initial=lowest)) + 1, *rivals]) + offsets
    )

    def edits(value: int) -> list[Edit]:
        names = [ask.id for ask in asks if ask.priority < value]
        return [Edit(section="asks", names=names, path=["priority"], value=value, before=lowest)]

    if top > lowest:
        lead = f"raise the priority of {it} to"
        yield Lever(Family.PRIORITY, lead, edits, lambda value: f"{value} (now {lowest})", lowest, top)


def _shrinking(ledger: Ledger, asks: Sequence[Ask], kind: str, it: str) -> Iterator[Lever]:
    largest, grain = max(ask.resources.get(kind, 0) for ask in asks), grain_of(ledger, kind)
    least = -(-largest // MOST_SHRINKING)

    def edits(value: int) -> list[Edit]:
        names = [ask.id for ask in asks if ask.resources.get(kind, 0) > value]
        spelt = {"value": spell(kind, value), "before": spell(kind, largest)}
        return [Edit(section="asks", names=names, path=["resources", kind], **spelt)]

    def figure(value: int) -> str:
        return beside_today(kind, value, largest)

    if least < largest:
        yield Lever(
            Family.SHRINK, f"shrink {it} to", edits, figure, largest, least // grain * grain or least, grain
        )
