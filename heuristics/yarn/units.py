"""The one resource that a round looks at, and the whole units in which YARN counts it."""

import math
import re
from dataclasses import dataclass

import numpy as np

from preemption_planner.models.amounts import CPU, is_bytes, parse_quantity, phrase
from preemption_planner.models.errors import InputError
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.state import ClusterState

_MEGABYTE, _CORE = 2**20, 1000


@dataclass(frozen=True)
class Units:
    """`size` is one unit as a snapshot's amount. `minimum_allocation`, the default one, is in units."""

    kind: str
    size: int
    minimum_allocation: int

    def up(self, amount: int) -> int:
        return -(-amount // self.size)

    def down(self, amount: int) -> int:
        return amount // self.size

    def say(self, units: int) -> str:
        return phrase(self.kind, units * self.size)

    def read(self, option: str, text: str) -> int:
        """A quantity. A bare number for memory is in YARN's own unit, as in its configuration files."""
        try:
            amount = parse_quantity(self.kind, text)
        except ValueError as error:
            raise InputError(f"yarn options: {option}: {error}") from None
        if not amount:
            raise InputError(f"yarn options: {option}: should be greater than 0")
        return amount if is_bytes(self.kind) and re.fullmatch(r"\s*[\d.]+\s*", text) else self.up(amount)


@cached(8)
def units_of(state: ClusterState, kind: str) -> Units:
    """Megabytes and cores, unless the snapshot's pods are finer than that.

    The unit matters: counted in bytes, a fifth of 10Gi in 32-bit arithmetic is just over 2Gi.
    """
    asked = (ask.resources.get(kind, 0) for ask in state.asks.values())
    sizes = {*np.unique(state.table.size(kind)).tolist(), *asked} - {0}
    if is_bytes(kind):
        unit, usual = _MEGABYTE if min(sizes, default=_MEGABYTE) >= _MEGABYTE else 1, 1024 * _MEGABYTE
    else:
        unit, usual = (math.gcd(_CORE, *sizes), _CORE) if kind == CPU else (1, 1)
    # No container of a real cluster is smaller than its minimum allocation.
    return Units(kind, unit, min([usual, *sizes]) // unit)
