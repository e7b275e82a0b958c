"""Orders for pods whose creation times tie.

The real scheduler leaves them in the order of a Go map. We go by id, and try the other orders to
learn whether the choice mattered.
"""

from enum import Enum, auto

import numpy as np

from preemption_planner.models.index.allocations import AllocationTable
from preemption_planner.models.index.arrays import Ints, inverse
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.nodes import NodeIndex


class TieOrder(Enum):
    BY_ID = auto()
    BY_ID_REVERSED = auto()
    SMALLEST_FIRST = auto()
    LARGEST_FIRST = auto()


@cached(8)
def tie_ranks(table: AllocationTable, nodes: NodeIndex, ties: TieOrder) -> Ints:
    """Each row's place, from 0, if all of them tied."""
    if ties is TieOrder.BY_ID:
        return table.id_rank
    if ties is TieOrder.SMALLEST_FIRST:
        return inverse(np.lexsort((table.id_rank, table.dominant_shares(nodes))))
    opposite = TieOrder.BY_ID if ties is TieOrder.BY_ID_REVERSED else TieOrder.SMALLEST_FIRST
    return len(table) - 1 - tie_ranks(table, nodes, opposite)


@cached(1)
def any_created_together(table: AllocationTable) -> bool:
    return not np.diff(np.sort(table.created)).all()
