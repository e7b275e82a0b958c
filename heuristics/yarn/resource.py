"""Amounts as YARN's resource calculators compare and round them."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from operator import add, le, sub
from typing import Self

from preemption_planner.models.yarn import single


def rounded(amount: float) -> int:
    """Halves go up, not to the even number."""
    return math.floor(amount + 0.5)


class Resource:
    """Whole units of each type that counts. `<`, `min` and `max` go by the largest share of the `cluster`.

    With one type that is the amount itself. The `each_` methods go type by type.
    """

    __slots__ = ("amounts", "cluster")

    def __init__(self, amounts: Iterable[int], cluster: tuple[int, ...]) -> None:
        self.amounts, self.cluster = tuple(amounts), cluster

    def like(self, amounts: Iterable[int]) -> Self:
        return type(self)(amounts, self.cluster)

    def _paired(self, combine: Callable[[int, int], int], other: "Resource") -> Self:
        return self.like(map(combine, self.amounts, other.amounts))

    @property
    def zero(self) -> Self:
        return self.like(0 for _ in self.amounts)

    @property
    def shares(self) -> list[float]:
        """The dominant one first."""
        return sorted(
            (n / (total or 1) for n, total in zip(self.amounts, self.cluster, strict=True)), reverse=True
        )

    def __add__(self, other: "Resource") -> Self:
        return self._paired(add, other)

    def __sub__(self, other: "Resource") -> Self:
        return self._paired(sub, other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resource) and self.amounts == other.amounts

    def __hash__(self) -> int:
        return hash(self.amounts)

    def __lt__(self, other: "Resource") -> bool:
        return self.amounts < other.amounts if len(self.amounts) == 1 else self.shares < other.shares

    def __le__(self, other: "Resource") -> bool:
        return not other < self

    def __bool__(self) -> bool:
        """Whether it is more than nothing."""
        return max(self.amounts) > 0

    def __repr__(self) -> str:
        return f"Resource{self.amounts}"

    def plus(self, others: Iterable["Resource"]) -> Self:
        return reduce(type(self).__add__, others, self)

    def or_zero(self) -> Self:
        return self if self else self.zero

    def each_min(self, other: "Resource") -> Self:
        return self._paired(min, other)

    def each_or_zero(self) -> Self:
        return self._paired(max, self.zero)

    def has_each(self) -> bool:
        return min(self.amounts) > 0

    def fits_in(self, other: "Resource") -> bool:
        return all(map(le, self.amounts, other.amounts))

    def ratio(self, other: "Resource") -> float:
        """Of the dominant shares."""
        return single(self.shares[0] / other.shares[0])

    def part(self, fraction: float) -> Self:
        """Rounded towards zero."""
        return self.like(int(amount * fraction) for amount in self.amounts)

    def rounded_parts(self, fractions: Iterable[float]) -> Self:
        """One fraction for each type. The dominant calculator rounds up, and the plain one to the nearest."""
        whole = rounded if len(self.amounts) == 1 else math.ceil
        return self.like(whole(n * part) for n, part in zip(self.amounts, fractions, strict=False))
