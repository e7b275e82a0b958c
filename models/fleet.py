"""The nodes, numbered by id, built once and shared by every question about them."""

from collections.abc import Callable, Hashable
from operator import attrgetter

import numpy as np

from preemption_planner.models.amounts import Amounts
from preemption_planner.models.columns import Ints, Mask, coded_sizes
from preemption_planner.models.entries import Node


class Fleet:
    def __init__(self, nodes: tuple[Node, ...]) -> None:
        self.source = nodes
        self.nodes = sorted(nodes, key=attrgetter("id"))
        self.number = {node.id: number for number, node in enumerate(self.nodes)}
        self._sizes: dict[str, tuple[list[Amounts], Ints]] = {}
        totals = {}
        for field, what in (("capacity", "node capacities"), ("occupied", "occupied amounts")):
            shapes, shape, totals[field] = coded_sizes([getattr(node, field) for node in self.nodes], what)
            self._sizes[field] = shapes, shape
        self.capacity = totals["capacity"]
        self._masks: dict[Hashable, Mask] = {}

    def amounts(self, field: str, kind: str) -> Ints:
        """Every node's `capacity` or `occupied` in one type."""
        shapes, shape = self._sizes[field]
        return np.array([size.get(kind, 0) for size in shapes], np.int64)[shape]

    def mask(self, key: Hashable, test: Callable[[Node], bool]) -> Mask:
        if key not in self._masks:
            self._masks[key] = np.fromiter(map(test, self.nodes), np.bool_, len(self.nodes))
        return self._masks[key]
