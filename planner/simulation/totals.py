"""A run's totals."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from preemption_planner.heuristics.yunikorn.cycle.clock import Clock
from preemption_planner.heuristics.yunikorn.trace import Move
from preemption_planner.models.amounts import CPU, gpus
from preemption_planner.models.entries import Allocation
from preemption_planner.models.run import WASTED_AFTER, Totals


class Preemption(NamedTuple):
    ask: str
    evictions: list[Move]
    started: float


def wasted(moves: Sequence[Move], end: int) -> Iterator[Preemption]:
    left = {move.pod.id: move.time for move in moves if move.kind == "leave"}
    started = {move.pod.id: move.time for move in moves if move.kind == "start"}
    evictions: dict[tuple[str, int], list[Move]] = {}
    for move in moves:
        if move.kind == "evict" and move.ask:
            evictions.setdefault((move.ask, move.time), []).append(move)
    for (ask, _), own in evictions.items():
        deadline = max(left.get(move.pod.id, math.inf) for move in own) + WASTED_AFTER
        if deadline <= end and deadline < started.get(ask, math.inf):
            yield Preemption(ask, own, started.get(ask, math.inf))


def totals_of(clock: Clock) -> Totals:
    cluster, kinds = clock.cluster, Counter(move.kind for move in clock.cluster.moves)
    losses = [
        (move.pod.resources, max(0, round(cluster.origin + move.time - move.pod.working_since)))
        for move in cluster.moves
        if move.kind == "evict" and isinstance(move.pod, Allocation)
    ]
    return Totals(
        evictions=kinds["evict"],
        lost_work=sum(size.get(CPU, 0) * seconds for size, seconds in losses) / 1000,
        lost_gpu_work=math.fsum(gpus(size) * seconds for size, seconds in losses),
        wasted_evictions=sum(len(each.evictions) for each in wasted(cluster.moves, cluster.time)),
        entitled_wait=clock.entitled_wait,
        starts=kinds["start"],
        finishes=kinds["finish"],
        pending=len(cluster.backlog.ids),
    )
