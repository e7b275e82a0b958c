"""What each leaf owes: every parent's ideal share is split between its children."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from preemption_planner.heuristics.yarn.cluster import Cluster, QueueState
from preemption_planner.heuristics.yarn.settings import Settings, part_of, rounded, single


class Debt(NamedTuple):
    """`over` is what the leaf holds beyond its due; `owed` is the part of that within this round's reach."""

    leaf: QueueState
    ideal: int
    hungry: bool
    over: int
    in_dead_zone: bool
    owed: int


def _excess(queue: QueueState) -> int:
    return max(0, queue.used - queue.guaranteed)


def _preemptable(queue: QueueState) -> int:
    if queue.children:
        return min(_excess(queue), sum(map(_preemptable, queue.children)))
    return 0 if queue.disabled else _excess(queue)


def _start(queue: QueueState) -> int:
    return queue.used - _preemptable(queue)


def _is_hungry(queue: QueueState) -> bool:
    return _start(queue) < queue.used + queue.pending


def _most_accepted(queue: QueueState, *, net: bool) -> int:
    most = min(queue.max, queue.used + (queue.net_pending if net else queue.pending))
    return most if queue.children else min(most, max(queue.used, queue.guaranteed))


def _hand_out(spare: int, ideals: dict[QueueState, int], queues: Sequence[QueueState], *, net: bool) -> int:
    """Raise the ideals of the worst served, pass after pass. Returns what nobody accepted."""

    def served(queue: QueueState) -> float:
        return ideals[queue] / queue.guaranteed if queue.guaranteed else 0

    in_play = sorted((served(queue), number) for number, queue in enumerate(queues))
    weights = sum(queue.guaranteed or 1 for queue in queues)
    while spare > 0 and in_play:
        worst, on_offer, shared_by, offered = in_play[0][0], spare, weights, []
        while in_play and in_play[0][0] == worst:
            offered.append(heapq.heappop(in_play)[1])
        for number in offered:
            queue = queues[number]
            offer = min(spare, rounded(on_offer * (queue.guaranteed or 1) / shared_by))
            accepted = min(offer, _most_accepted(queue, net=net) - ideals[queue])
            if accepted > 0:
                ideals[queue] += accepted
                spare -= accepted
                heapq.heappush(in_play, (served(queue), number))
            else:
                weights -= queue.guaranteed or 1
    return spare


def _ideals(siblings: Sequence[QueueState], amount: int, *, net: bool) -> dict[QueueState, int]:
    ideals = {queue: _start(queue) for queue in siblings}
    hungry = [queue for queue in siblings if _is_hungry(queue)]
    spare = _hand_out(amount - sum(ideals.values()), ideals, [q for q in hungry if q.guaranteed], net=net)
    _hand_out(spare, ideals, [queue for queue in hungry if not queue.guaranteed], net=net)
    return ideals


def leaf_debts(cluster: Cluster, settings: Settings, budget: int, *, for_reservations: bool) -> list[Debt]:
    """For reservations, reserved amounts count as demand and the debts are not damped."""

    def descend(siblings: Sequence[QueueState], amount: int) -> Iterator[Debt]:
        ideals = _ideals(siblings, amount, net=not for_reservations)
        above_ideal = sum(max(0, queue.used - ideal) for queue, ideal in ideals.items())
        for queue, ideal in ideals.items():
            if queue.children:
                yield from descend(queue.children, ideal)
                continue
            over = max(0, queue.used - max(ideal, min(queue.used + queue.pending, queue.guaranteed)))
            owed = part_of(over, budget / above_ideal) if above_ideal > budget else over
            if not for_reservations:
                owed = rounded(owed * single(settings.natural_termination_factor))
            tolerated = math.floor(queue.guaranteed * (1 + single(settings.max_ignored_over_capacity)))
            in_dead_zone = queue.used <= tolerated
            owed = 0 if queue.disabled or in_dead_zone else owed
            yield Debt(queue, ideal, _is_hungry(queue), over, in_dead_zone, owed)

    return list(descend(cluster.queues, cluster.total))
