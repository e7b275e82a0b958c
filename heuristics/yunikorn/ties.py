"""Orders for pods whose creation times tie.

The real scheduler leaves them in the order of a Go map. We go by id, and try the other orders to
learn whether the choice mattered.
"""

from enum import Enum, auto

import numpy as np

from preemption_planner.models.columns import Ints
from preemption_planner.models.ledger import Ledger


class TieOrder(Enum):
    BY_ID = auto()
    BY_ID_REVERSED = auto()
    SMALLEST_FIRST = auto()
    LARGEST_FIRST = auto()


def tie_ranks(ledger: Ledger, ties: TieOrder) -> Ints:
    """Each row's place, from 0, if all of them tied."""

    def rank() -> Ints:
        columns = ledger.columns
        if ties is TieOrder.BY_ID:
            return columns.id_rank
        if ties is TieOrder.BY_ID_REVERSED:
            return len(columns) - 1 - columns.id_rank
        if ties is TieOrder.LARGEST_FIRST:
            return len(columns) - 1 - tie_ranks(ledger, TieOrder.SMALLEST_FIRST)
        bulk = np.zeros(len(columns))
        for kind in ledger.capacity.keys() & columns.types:
            bulk = np.maximum(bulk, columns.size(kind) / ledger.capacity[kind])
        return inverse(np.lexsort((columns.id_rank, bulk)))

    return ledger.remember(ties, rank)


def inverse(permutation: Ints) -> Ints:
    undone = np.empty_like(permutation)
    undone[permutation] = np.arange(len(permutation))
    return undone


def any_created_together(ledger: Ledger) -> bool:
    return ledger.remember("created together", lambda: not np.diff(np.sort(ledger.columns.created)).all())
