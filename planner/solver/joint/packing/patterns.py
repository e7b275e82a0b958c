"""The combinations of asks that could share a node, if nodes were independent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from preemption_planner.models.amounts import Amounts
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Ints, Mask, summed
from preemption_planner.models.index.state import ClusterState
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.problem import AskClass, JointProblem

MOST_PATTERNS = 20_000
# Nodes times distinct totals.
MOST_CELLS = 3_000_000
OVERLAP = 0.8


@dataclass
class Group:
    """Asks in their given order, and the union of their masks."""

    asks: list[Ask]
    mask: Mask


def overlapping(joint: JointProblem, asks: Sequence[Ask], mask_of: Callable[[AskClass], Mask]) -> list[Group]:
    """Group the asks whose masks are nearly the same."""
    groups: list[Group] = []
    group_of: dict[AskClass, Group] = {}
    for ask in asks:
        if (kind := joint.class_of[ask.id]) not in group_of:
            mask = mask_of(kind)
            near = (
                g
                for g in groups
                if np.count_nonzero(g.mask & mask) >= OVERLAP * np.count_nonzero(g.mask | mask)
            )
            group = group_of[kind] = next(near, None) or Group([], mask)
            group.mask = group.mask | mask
            groups += [] if group.asks else [group]
        group_of[kind].asks.append(ask)
    return groups


class Patterns:
    """A *shape* is asks of one size for nearly the same nodes. A *pattern* counts asks by shape.

    Patterns with one *total* need the same room on the same nodes: `fits[node, total]`, if all of
    `pool` there goes. `complete` says that every pattern that fits on some node is listed.
    """

    def __init__(
        self, joint: JointProblem, state: ClusterState, asks: Sequence[Ask], pool: Mask, deadline: Deadline
    ) -> None:
        self.joint, self.state, self.pool = joint, state, pool
        by_size: dict[Amounts, list[Ask]] = {}
        for ask in asks:
            by_size.setdefault(ask.resources, []).append(ask)
        self.shapes = [g for same in by_size.values() for g in overlapping(joint, same, lambda k: k.nodes)]
        self.shape_of = {ask.id: number for number, shape in enumerate(self.shapes) for ask in shape.asks}
        self.kinds = sorted({name for size in by_size for name in size})
        self.free = np.stack([state.free(kind) for kind in self.kinds], axis=1)
        freeable = [summed(state.node, state.table.size(k) * pool, len(state.nodes)) for k in self.kinds]
        self._list(np.maximum(self.free + np.stack(freeable, axis=1), 0).T.copy(), deadline)

    def _list(self, reach: Ints, deadline: Deadline) -> None:
        """Smaller patterns first, so that a list cut short still holds the useful ones."""
        sizes = np.array([[s.asks[0].resources.get(k, 0) for k in self.kinds] for s in self.shapes], np.int64)
        numbers: dict[tuple[bytes, bytes], int] = {}
        totals: list[Ints] = []
        fitting: list[Mask] = []
        counts: list[Ints] = []
        total_of: list[int] = []
        waiting = [(np.zeros(len(self.shapes), np.int64), 0, np.ones(len(self.free), np.bool_))]
        self.complete = False
        for base, first, nodes in waiting:
            deadline.check()
            if len(counts) > MOST_PATTERNS or len(totals) * len(nodes) > MOST_CELLS:
                break
            for number, shape in enumerate(self.shapes[first:], first):
                if base[number] == len(shape.asks):
                    continue
                pattern = base.copy()
                pattern[number] += 1
                amount = pattern @ sizes
                fits = nodes & shape.mask & (reach >= amount[:, None]).all(axis=0)
                if not fits.any():
                    continue
                total = numbers.setdefault((amount.tobytes(), fits.tobytes()), len(totals))
                if total == len(totals):
                    totals.append(amount)
                    fitting.append(fits)
                counts.append(pattern)
                total_of.append(total)
                waiting.append((pattern, number, fitting[total]))
        else:
            self.complete = True
        self.counts = np.array(counts, np.int64).reshape(len(counts), len(self.shapes))
        self.total_of = np.array(total_of, np.int64)
        self.totals = np.array(totals, np.int64).reshape(len(totals), len(self.kinds))
        self.fits = np.array(fitting, np.bool_).reshape(len(totals), len(self.free)).T

    def needs(self, nodes: Ints | int) -> Ints:
        """By node, total and type. A node may stay over its capacity in a type that nobody asks for."""
        needs: Ints = np.maximum(self.totals - self.free[nodes][..., None, :], 0) * (self.totals > 0)
        return needs

    def count(self, asks: Sequence[Ask]) -> Ints:
        return np.bincount([self.shape_of[ask.id] for ask in asks], minlength=len(self.shapes))
