"""The exact price of freeing an amount on one node, for the thousands of tiny cases that packing meets."""

import math
from operator import le, mul, sub

import numpy as np

from preemption_planner.models.columns import Floats, Ints

MOST_STEPS = 2000


def cheapest(sizes: Ints, weights: Floats, need: Ints) -> float | None:
    """The least weight of allocations whose sizes cover `need`, or None if that takes too long to find."""
    gives = np.minimum(sizes, need)[:, need > 0]
    useful = gives.any(axis=1)
    gives, weights, need = gives[useful], weights[useful], need[need > 0]
    # One more column sums the types as fractions of the need. It only ever bounds.
    amounts = np.column_stack([gives, (gives / need).sum(axis=1)])
    order = np.lexsort([*gives.T, weights, weights / amounts[:, -1]])
    rates = np.where(amounts > 0, weights[:, None] / np.maximum(amounts, 1e-200), 1e200)[order]
    best_rates = np.minimum.accumulate(rates[::-1])[::-1].tolist()
    supplies = np.cumsum(gives[order][::-1], axis=0)[::-1].tolist()
    items = list(zip(gives[order].tolist(), weights[order].tolist(), strict=True))
    parts = (1 / need).tolist()
    best, stack = math.inf, [(0, 0.0, need.tolist())]
    for _ in range(MOST_STEPS):
        if not stack:
            return best
        position, paid, left = stack.pop()
        if not any(left):
            best = min(best, paid)
        elif position < len(items) and all(map(le, left, supplies[position])):
            least = max(map(mul, [*left, sum(map(mul, left, parts))], best_rates[position]))
            if paid + least < best:
                size, weight = items[position]
                # To pass over an allocation is to pass over its twins as well.
                unlike = next((n for n in range(position, len(items)) if items[n] != items[position]), None)
                stack += [(unlike, paid, left)] if unlike else []
                stack.append((position + 1, paid + weight, [max(0, n) for n in map(sub, left, size)]))
    return None
