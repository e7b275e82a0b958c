"""The exact price of freeing an amount on one node, for the thousands of tiny cases that packing meets."""

import math
from collections.abc import Callable, Sequence
from operator import le, mul, sub

import numpy as np

from preemption_planner.models.index.arrays import Floats, Ints

MOST_STEPS = 2000


def branch_and_bound(
    sizes: Ints, weights: Floats, leaves: Ints, need: Ints, may_go: Callable[[Sequence[int]], bool]
) -> float | None:
    """The least weight of allocations whose sizes cover `need`, or None if that takes too long to find.

    `may_go` judges a set by its positions. It may look at sizes and leaves, and never allows more after
    it has refused less.
    """
    gives, need = np.minimum(sizes, need)[:, need > 0], need[need > 0]
    # One more column sums the types as fractions of the need. It only ever bounds.
    amounts = np.column_stack([gives, (gives / need).sum(axis=1)])
    rates = np.where(amounts > 0, weights[:, None] / np.maximum(amounts, 1e-100), 1e100)
    order = np.lexsort([leaves, *sizes.T, weights, rates[:, -1]])
    order = order[gives[order].any(axis=1)]
    best_rates = np.minimum.accumulate(rates[order][::-1])[::-1].tolist()
    supplies = np.cumsum(gives[order][::-1], axis=0)[::-1].tolist()
    items = list(zip(*(column[order].tolist() for column in (gives, weights, sizes, leaves)), strict=True))
    positions, parts = order.tolist(), (1 / need).tolist()
    best, stack = math.inf, [(0, 0.0, need.tolist(), list[int]())]
    for _ in range(MOST_STEPS):
        if not stack:
            return best
        number, paid, left, taken = stack.pop()
        if not any(left):
            best = min(best, paid)
        elif number < len(items) and all(map(le, left, supplies[number])):
            if paid + max(map(mul, [*left, sum(map(mul, left, parts))], best_rates[number])) >= best:
                continue
            # To pass over an allocation is to pass over its twins as well.
            if unlike := next((n for n in range(number, len(items)) if items[n] != items[number]), None):
                stack.append((unlike, paid, left, taken))
            if may_go(taken := [*taken, positions[number]]):
                size, weight = items[number][:2]
                stack.append((number + 1, paid + weight, [max(0, n) for n in map(sub, left, size)], taken))
    return None
