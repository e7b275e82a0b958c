"""Allocations as arrays, built once and shared by every question about them."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from preemption_planner.models.amounts import Amounts, total
from preemption_planner.models.entries import Allocation
from preemption_planner.models.errors import InputError
from preemption_planner.models.snapshot import fields_of

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

MOST_TYPES = 1000
# Leaves room to add and subtract totals in 64 bits.
LARGEST_TOTAL = 2**60
_FIELDS = (
    *("id", "node", "queue", "resources", "priority", "created", "checkpointed", "gang"),
    *("opt_out", "originator", "won_by_preemption", "pinned", "preempted"),
)

K = TypeVar("K", bound=Hashable)


def coded(values: Sequence[K], vocabulary: Iterable[K] | None = None) -> tuple[dict[K, int], Ints]:
    """Number the distinct values, and give each value's number."""
    numbers = {v: n for n, v in enumerate(dict.fromkeys(values) if vocabulary is None else vocabulary)}
    return numbers, np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))


def summed(groups: Ints, values: Ints, size: int) -> Ints:
    """Exact sums by group; `bincount` would go through floats."""
    sums = np.zeros(size, np.int64)
    np.add.at(sums, groups, values)
    return sums


def refuse_huge(totals: dict[str, int], what: str) -> None:
    if len(totals) > MOST_TYPES:
        raise InputError(f"{what} name {len(totals):,} resource types; the limit is {MOST_TYPES:,}")
    for kind, amount in totals.items():
        if amount > LARGEST_TOTAL:
            raise InputError(f"{what} add up to {amount:.3g} of {kind}; the limit is 2^60")


def coded_sizes(sizes: Sequence[Amounts], what: str) -> tuple[list[Amounts], Ints, dict[str, int]]:
    """The distinct sizes, each entry's number among them, and the sum of all."""
    # Equal sizes are usually one object, and its identity is much quicker to hash.
    keys = list(map(id, sizes))
    shapes, shape = list(dict(zip(keys, sizes, strict=True)).values()), coded(keys)[1]
    repeats = zip(shapes, np.bincount(shape).tolist(), strict=True)
    totals = total({kind: amount * times for kind, amount in size.items()} for size, times in repeats)
    refuse_huge(totals, what)
    return shapes, shape, totals


class Columns:
    """One row for each guaranteed allocation, by node and then id, so input order never matters.

    Opportunistic allocations count nowhere and have no row.
    """

    def __init__(self, allocations: tuple[Allocation, ...]) -> None:
        self.source = allocations
        counted = [a for a in allocations if a.execution == "guaranteed"]
        # Entries are read in the order in which they lie in memory, and only the arrays are sorted.
        read = dict(zip(_FIELDS, fields_of(counted, *_FIELDS), strict=True))
        by_id = np.array(sorted(range(len(counted)), key=read["id"].__getitem__), np.int64)
        self.nodes, node = coded(read["node"], sorted(set(read["node"])))
        self.id_rank: Ints = np.argsort(node[by_id], kind="stable")
        order = by_id[self.id_rank]

        def column(field: str, dtype: type) -> NDArray[Any]:
            return np.fromiter(read[field], dtype, len(order))[order]

        self.node: Ints = node[order]
        self.rows: list[Allocation] = np.fromiter(counted, object, len(order))[order].tolist()
        self.leaves, leaf = coded(read["queue"], sorted(set(read["queue"])))
        self.leaf: Ints = leaf[order]
        self.priority: Ints = column("priority", np.int64)
        self.created: Floats = column("created", np.float64)
        checkpointed = np.array(read["checkpointed"], np.float64)[order]
        self.working_since: Floats = np.where(np.isnan(checkpointed), self.created, checkpointed)
        self.opt_out: Mask = column("opt_out", np.bool_)
        self.originator: Mask = column("originator", np.bool_)
        self.won_by_preemption: Mask = column("won_by_preemption", np.bool_)
        self.pinned: Mask = column("pinned", np.bool_)
        self.preempted: Mask = column("preempted", np.bool_)
        self.row_of: dict[str, int] = dict(zip(read["id"], np.argsort(order).tolist(), strict=True))
        self.gangs: dict[tuple[str, str], list[int]] = {}
        for row in np.flatnonzero(column("gang", np.bool_)).tolist():
            self.gangs.setdefault((self.rows[row].app, self.rows[row].gang or ""), []).append(row)
        self._shapes, shape, totals = coded_sizes(read["resources"], "allocations")
        self._shape = shape[order]
        self.types = sorted(totals)
        self._sizes: dict[str, Ints] = {}
        self._on_nodes: dict[str, Ints] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def _size(self, kind: str) -> Ints:
        return np.array([shape.get(kind, 0) for shape in self._shapes], np.int64)[self._shape]

    def size(self, kind: str) -> Ints:
        """Every allocation's amount of one type."""
        if kind not in self._sizes:
            self._sizes[kind] = self._size(kind)
        return self._sizes[kind]

    def on_nodes(self, kind: str) -> Ints:
        if kind not in self._on_nodes:
            self._on_nodes[kind] = summed(self.node, self.size(kind), len(self.nodes))
        return self._on_nodes[kind]

    def has_any(self, kinds: Iterable[str]) -> Mask:
        """The allocations that have at least one of these types."""
        wanted = set(kinds)
        return np.array([not wanted.isdisjoint(shape) for shape in self._shapes], np.bool_)[self._shape]

    def by_leaf(self, rows: Ints | slice) -> dict[str, dict[str, int]]:
        """What the given rows add up to in each leaf that has some of them."""
        leaf = self.leaf[rows]
        sums: dict[str, dict[str, int]] = {}
        for kind in self.types if len(leaf) else ():
            # Rare types are not kept as columns: there may be hundreds.
            size = self.size(kind) if len(self.types) <= 16 else self._size(kind)
            for path, amount in zip(
                self.leaves, summed(leaf, size[rows], len(self.leaves)).tolist(), strict=True
            ):
                if amount:
                    sums.setdefault(path, {})[kind] = amount
        return sums

    @cached_property
    def held_by_leaf(self) -> dict[str, dict[str, int]]:
        return self.by_leaf(slice(None))

    @cached_property
    def leaving_by_leaf(self) -> dict[str, dict[str, int]]:
        return self.by_leaf(np.flatnonzero(self.preempted))

    @cached_property
    def apps(self) -> tuple[dict[str, int], Ints]:
        return coded([a.app for a in self.rows])

    @cached_property
    def owners(self) -> tuple[dict[tuple[str, tuple[str, ...]], int], Ints]:
        """Each row's user and groups."""
        return coded([(a.user, a.groups) for a in self.rows])

    @cached_property
    def unit(self) -> Ints:
        """What dies together has one number: the row of the gang's first member, or the row itself."""
        unit = np.arange(len(self.rows))
        for members in self.gangs.values():
            unit[members] = members[0]
        return unit
