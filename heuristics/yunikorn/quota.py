"""Quota preemption: a queue above its maximum hands the excess down to its leaves, which evict."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from preemption_planner.heuristics.yunikorn.admission import give_up
from preemption_planner.heuristics.yunikorn.ties import TieOrder, tie_ranks
from preemption_planner.models.amounts import describe, lacking, total
from preemption_planner.models.columns import Ints
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Allocation
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.overflow import queue_excess
from preemption_planner.models.snapshot import HOUR


@dataclass(frozen=True)
class LeafCut:
    """One leaf's part of the excess, and what became of its candidates, in their order."""

    leaf: str
    excess: Mapping[str, int]
    victims: list[Allocation]
    passed_over: list[Allocation]


def _above_guarantee(ledger: Ledger, path: str) -> dict[str, int]:
    guaranteed = ledger.tree[path].guaranteed
    return lacking({kind: ledger.held[path].get(kind, 0) for kind in guaranteed}, guaranteed)


def capped_excess(ledger: Ledger, path: str) -> dict[str, int]:
    """The excess, but no more than the furthest that the queue or an ancestor is above its guarantee."""
    overshoots = [_above_guarantee(ledger, queue.path) for queue in ledger.tree.chain(path)]
    return {
        kind: min(amount, max((over[kind] for over in overshoots if kind in over), default=amount))
        for kind, amount in queue_excess(ledger, path).items()
    }


def _weight(ledger: Ledger, child: str) -> dict[str, int]:
    """Empty for a child that is left out."""
    held, guaranteed = ledger.held[child], ledger.tree[child].guaranteed
    if not guaranteed:
        return held
    if not _above_guarantee(ledger, child):
        return {}
    # The distance counts even in a type in which the child is below its guarantee.
    return {kind: abs(amount - held.get(kind, 0)) for kind, amount in guaranteed.items()}


def _split(ledger: Ledger, path: str, excess: Mapping[str, int]) -> Iterator[tuple[str, Mapping[str, int]]]:
    if not ledger.tree.children[path]:
        yield path, excess
    weights = {child: weight for child in ledger.tree.children[path] if (weight := _weight(ledger, child))}
    sums = total(weights.values())
    for child, weight in weights.items():
        part = {
            kind: weight[kind] and math.floor(float(weight[kind]) / float(sums[kind]) * amount)
            for kind, amount in excess.items()
            if kind in weight
        }
        yield from _split(ledger, child, part)


def _quota_order(ledger: Ledger, leaf: str, excess: Mapping[str, int], ties: TieOrder) -> Ints:
    columns, maximum = ledger.columns, ledger.tree[leaf].max
    rows = _rows_of(ledger, leaf)
    sizes = np.array([columns.size(kind)[rows] for kind in excess])
    shared = np.count_nonzero(sizes, axis=0)
    types = np.array([len(columns.rows[row].resources) or 1 for row in rows.tolist()], np.int64)
    shares = np.sort(sizes / np.array([[float(maximum.get(kind) or 1)] for kind in excess]), axis=0)
    # The last key decides first. Opted-out pods and originators lead here, though they trail elsewhere.
    keys = (
        tie_ranks(ledger, ties)[rows],
        *shares,
        -(columns.created[rows] // HOUR),
        columns.priority[rows],
        -(100 * shared // types),
        ~columns.originator[rows],
        ~columns.opt_out[rows],
    )
    order, evictable = np.lexsort(keys), ledger.live[rows] & ~columns.pinned[rows] & (shared > 0)
    return rows[order].compress(evictable[order])


def _rows_of(ledger: Ledger, leaf: str) -> Ints:
    def group() -> list[Ints]:
        order = np.argsort(ledger.leaf)
        return np.split(order, np.searchsorted(ledger.leaf[order], np.arange(1, len(ledger.tree.paths))))

    return ledger.remember("rows by leaf", group)[ledger.tree.number[leaf]]


def _cut_leaf(ledger: Ledger, leaf: str, excess: Mapping[str, int], ties: TieOrder) -> LeafCut:
    cut, left = LeafCut(leaf, excess, [], []), dict(excess)
    for row in _quota_order(ledger, leaf, excess, ties).tolist() if any(excess.values()) else ():
        pod = ledger.columns.rows[row]
        after = {kind: amount - pod.resources.get(kind, 0) for kind, amount in left.items()}
        # It never evicts more than the excess, so it seldom evicts all of it.
        if min(after.values()) < 0:
            cut.passed_over.append(pod)
        else:
            cut.victims.append(pod)
            left = after
    return cut


def leaf_cuts(ledger: Ledger, path: str, ties: TieOrder = TieOrder.BY_ID) -> list[LeafCut]:
    parts = _split(ledger, path, capped_excess(ledger, path))
    return [_cut_leaf(ledger, leaf, excess, ties) for leaf, excess in parts]


def enforce_quota(ledger: Ledger, path: str, ties: TieOrder) -> Decision:
    excess = queue_excess(ledger, path)
    if not excess:
        return Decision("fits")
    cuts = leaf_cuts(ledger, path, ties)
    if victims := tuple(pod.id for cut in cuts for pod in cut.victims):
        return Decision("preempt", victims=victims)
    over = f"{path} is {describe(excess)} above its max"
    if not any(any(cut.excess.values()) for cut in cuts):
        return give_up("quota-split", f"{over}, but none of its leaves is given a part of that")
    if not any(cut.passed_over for cut in cuts):
        return give_up("quota-candidates", f"{over}, but has no evictable pod that would help")
    return give_up("quota-victims", f"{over}, and every candidate is larger than its leaf's part of that")
