"""Whom queue preemption may evict, and in what order."""

from dataclasses import dataclass

import numpy as np

from preemption_planner.heuristics.yunikorn.guarantees import Scratch
from preemption_planner.heuristics.yunikorn.ties import TieOrder, inverse, tie_ranks
from preemption_planner.models.columns import Ints, Mask
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.scope import fence_of, priority_ceilings


@dataclass(frozen=True)
class Candidates:
    """`by_node` holds their rows node after node, each node's in victim order, from `starts[node]`."""

    ledger: Ledger
    ties: TieOrder
    mask: Mask
    by_node: Ints
    starts: Ints
    remaining: dict[str, dict[str, int]]

    def on(self, node: int) -> list[Allocation]:
        rows = self.by_node[self.starts[node] : self.starts[node + 1]]
        return [self.ledger.columns.rows[row] for row in rows.tolist()]

    def in_order(self) -> Ints:
        """The rows of the whole cluster's candidates, in victim order."""
        order = _victim_order(self.ledger, self.ties)[0]
        rows: Ints = order[self.mask[order]]
        return rows


def _victim_order(ledger: Ledger, ties: TieOrder) -> tuple[Ints, Ints]:
    """All rows with opted-out pods last, then originators last, then newest first; and the same by node."""
    columns = ledger.columns

    def standing() -> Ints:
        age: Ints = np.unique(-columns.created, return_inverse=True)[1]
        flags: Ints = 2 * columns.opt_out.astype(np.int64) + columns.originator
        return flags * len(columns) + age

    def sort() -> tuple[Ints, Ints]:
        # One integer key sorts several times faster than its parts would.
        order = np.argsort(ledger.remember("standing", standing) * len(columns) + tie_ranks(ledger, ties))
        return order, np.argsort(ledger.node * len(columns) + inverse(order))

    return ledger.remember(("victim order", ties), sort)


def _supplying_leaves(ledger: Ledger, ask: Ask) -> dict[str, dict[str, int]]:
    """The leaves under the ask's fence that offer candidates, each with its remaining guarantee."""
    tree, scratch = ledger.tree, Scratch(ledger, ask)
    leaves = {}
    for path in tree.subtree(fence_of(ledger, ask)):
        if path in ledger.columns.leaves and path != ask.queue and not tree.disabled_by(path):
            remaining = scratch.remaining(path)
            if not remaining or min(remaining.values()) < 0:
                leaves[path] = remaining
    return leaves


def find_candidates(ledger: Ledger, ask: Ask, ties: TieOrder) -> Candidates:
    columns, leaves = ledger.columns, _supplying_leaves(ledger, ask)
    numbers = [ledger.tree.number[path] for path in leaves]
    ceilings = np.full(len(ledger.tree.paths), -np.inf)
    ceilings[numbers] = priority_ceilings(ledger, ask)[numbers]
    kinds = frozenset(ask.resources)
    evictable = ledger.remember(("evictable", kinds), lambda: columns.has_any(kinds) & ~columns.pinned)
    mask = evictable & ledger.live & (columns.priority <= ceilings[ledger.leaf])
    by_node = _victim_order(ledger, ties)[1]
    by_node = by_node.compress(mask[by_node])
    starts = np.searchsorted(ledger.node[by_node], np.arange(len(ledger.nodes) + 1))
    return Candidates(ledger, ties, mask, by_node, starts, leaves)
