"""Who holds what: the accounting that the planner, the checker and the heuristics all read."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, Self, TypeVar

import numpy as np

from preemption_planner.models.amounts import minus, total
from preemption_planner.models.columns import Columns, Ints, Mask, refuse_huge
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.fleet import Fleet
from preemption_planner.models.queue_tree import QueueTree
from preemption_planner.models.snapshot import Snapshot

T = TypeVar("T")
Holdings = dict[str, dict[str, int]]
_PARTS = ("allocations", "nodes", "queues")


def ledger_of(snapshot: Snapshot) -> "Ledger":
    """The snapshot's ledger, built on first use. A changed copy inherits its original's, to reuse parts."""
    known: Ledger | None = vars(snapshot).get("_ledger")
    if known is None or known.snapshot is not snapshot:
        known = vars(snapshot)["_ledger"] = Ledger(snapshot, known)
    return known


class Ledger:
    """Treat it as read-only. `marking` and `settling` return the ledger after a decision.

    Nodes are numbered by id, queues as in `tree`, and allocations are the rows of `columns`.
    """

    def __init__(self, snapshot: Snapshot, like: "Ledger | None" = None) -> None:
        self.snapshot = snapshot
        self.now = snapshot.now
        same = {part for part in _PARTS if like and getattr(like.snapshot, part) is getattr(snapshot, part)}
        self.columns: Columns = (
            like.columns if like and "allocations" in same else Columns(snapshot.allocations)
        )
        columns = self.columns
        self.fleet: Fleet = like.fleet if like and "nodes" in same else Fleet(snapshot.nodes)
        self.tree: QueueTree = like.tree if like and "queues" in same else QueueTree(snapshot.queues)
        self.nodes, self.node_number, self.capacity = self.fleet.nodes, self.fleet.number, self.fleet.capacity
        self.asks = {ask.id: ask for ask in sorted(snapshot.asks, key=attrgetter("created", "id"))}
        refuse_huge(total(ask.resources for ask in snapshot.asks), "asks")
        self._used_nodes = np.fromiter(map(self.node_number.__getitem__, columns.nodes), np.int64)
        self.node: Ints = self._used_nodes[columns.node]
        self.leaf: Ints = np.array([self.tree.number[p] for p in columns.leaves], np.int64)[columns.leaf]
        self._starts: list[int] = np.searchsorted(self.node, np.arange(len(self.nodes) + 1)).tolist()
        # Neither preempted in the snapshot nor evicted since.
        self.live: Mask = ~columns.preempted
        self.held = self._rolled_up(columns.held_by_leaf)
        leaving = self._rolled_up(columns.leaving_by_leaf)
        self.usage: Holdings = {path: minus(held, leaving[path]) for path, held in self.held.items()}
        self.reservations: dict[str, tuple[Ask, ...]] = {}
        for ask in self.asks.values():
            if ask.reserved_node:
                self.reservations[ask.reserved_node] = (*self.reservations.get(ask.reserved_node, ()), ask)
        # Asks that have started since the snapshot. They hold room but have no row, so are never victims.
        self.started: tuple[Ask, ...] = ()
        self._room_changes: tuple[tuple[int, Mapping[str, int]], ...] = ()
        self._free: dict[str, Ints] = {}
        self._memo: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, work: Callable[[], T]) -> T:
        """Keep a result that depends only on the snapshot, for this ledger and those made from it."""
        if key not in self._memo:
            self._memo[key] = work()
        result: T = self._memo[key]
        return result

    def _rolled_up(self, by_leaf: Holdings) -> Holdings:
        sums: Holdings = {}
        for path in reversed(self.tree.paths):
            sums[path] = total([by_leaf.get(path, {}), *(sums[child] for child in self.tree.children[path])])
        return sums

    @cached_property
    def allocations(self) -> dict[str, Allocation]:
        """Every allocation by id, opportunistic ones included."""
        return {allocation.id: allocation for allocation in self.snapshot.allocations}

    def allocation(self, key: str) -> Allocation | None:
        row = self.columns.row_of.get(key)
        return self.allocations.get(key) if row is None else self.columns.rows[row]

    def rows_on(self, node: int) -> slice:
        return slice(self._starts[node], self._starts[node + 1])

    def under(self, path: str) -> Mask:
        span = self.tree.span(path)
        inside: Mask = (self.leaf >= span.start) & (self.leaf < span.stop)
        return inside

    def free(self, kind: str) -> Ints:
        """Every node's free space in one type. Preempted allocations still take up theirs."""
        if kind not in self._free:
            free = self.fleet.amounts("capacity", kind) - self.fleet.amounts("occupied", kind)
            free[self._used_nodes] -= self.columns.on_nodes(kind)
            for node, change in self._room_changes:
                free[node] += change.get(kind, 0)
            self._free[kind] = free
        return self._free[kind]

    def free_on(self, node: int, kinds: Iterable[str]) -> dict[str, int]:
        return {kind: int(self.free(kind)[node]) for kind in kinds}

    def has_room(self, size: Mapping[str, int]) -> Mask:
        fits = np.ones(len(self.nodes), np.bool_)
        for kind, amount in size.items():
            fits &= self.free(kind) >= amount
        return fits

    def schedulable(self) -> Mask:
        return self.fleet.mask("schedulable", attrgetter("schedulable"))

    def selected(self, ask: Ask) -> Mask:
        test = ask.selects if ask.node_selector or ask.node_affinity else lambda _: True
        return self.fleet.mask(("selected", ask.node_selector, ask.node_affinity), test)

    def tolerated(self, ask: Ask) -> Mask:
        return self.fleet.mask(("tolerated", ask.tolerations), lambda n: not n.taints or ask.tolerates(n))

    def usable(self, ask: Ask) -> Mask:
        """Nodes that are schedulable, match the ask and have no taint that repels it."""
        return self.schedulable() & self.selected(ask) & self.tolerated(ask)

    def rivals(self, node: str, ask: Ask) -> list[Ask]:
        """The other asks that have reserved a node."""
        return [holder for holder in self.reservations.get(node, ()) if holder.id != ask.id]

    def gang_mates(self, allocation: Allocation) -> list[Allocation]:
        """The live members of its gang, itself included. Empty if it has no gang."""
        members = self.columns.gangs.get(allocation.gang_key or ("", ""), ())
        return [self.columns.rows[row] for row in members if self.live[row]]

    def marking(self, victims: Iterable[str], ask: Ask, node: str) -> Self:
        """As YuniKorn sees a preemption: the victims are marked, keep their room, and the ask reserves."""
        after = self._without(victims, release=False).cancelling([ask.id])
        waiting = ask.model_copy(update={"reserved_node": node, "triggered_preemption": True})
        after.reservations[node] = (*after.reservations.get(node, ()), waiting)
        return after

    def settling(self, victims: Iterable[str], placements: Mapping[str, str]) -> Self:
        """Once the victims are gone and the asks run on their nodes."""
        after = self._without(victims, release=True).cancelling(placements)
        for key, node in placements.items():
            ask = self.asks[key]
            after.started += (ask,)
            after._shift(ask.queue, ask.resources, self.node_number[node])
        return after

    def cancelling(self, asks: Iterable[str]) -> Self:
        """Without the reservations of these asks."""
        after, gone = copy.copy(self), set(asks)
        kept = {n: tuple(a for a in held if a.id not in gone) for n, held in self.reservations.items()}
        after.reservations = {node: holders for node, holders in kept.items() if holders}
        return after

    def _without(self, victims: Iterable[str], *, release: bool) -> Self:
        after = copy.copy(self)
        after.live, after.held, after.usage = self.live.copy(), dict(self.held), dict(self.usage)
        after._free = {kind: free.copy() for kind, free in self._free.items()}
        for key in victims:
            row = self.columns.row_of.get(key)
            if row is not None and after.live[row]:
                after.live[row] = False
                victim = self.columns.rows[row]
                after._shift(
                    victim.queue, minus({}, victim.resources), int(self.node[row]) if release else None
                )
        return after

    def _shift(self, leaf: str, change: Mapping[str, int], node: int | None) -> None:
        for queue in self.tree.chain(leaf):
            self.usage[queue.path] = total([self.usage[queue.path], change])
            if node is not None:
                self.held[queue.path] = total([self.held[queue.path], change])
        if node is not None:
            self._room_changes += ((node, minus({}, change)),)
            for kind, free in self._free.items():
                free[node] -= change.get(kind, 0)
