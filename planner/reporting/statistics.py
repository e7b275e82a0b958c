"""Intervals and percentiles that take no memory for each case."""

import math
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from statistics import NormalDist

from preemption_planner.reporting.results import Percentiles, Rate

_Z = NormalDist().inv_cdf(0.975)


def rate(hits: int, cases: int, independent: float) -> Rate:
    """Wilson's score interval, for a sample that is worth `independent` separate cases."""
    if not cases:
        return Rate(share=0, low=0, high=1)
    share, pull = hits / cases, _Z**2 / independent
    middle = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Rate(share=share, low=middle - reach if hits else 0, high=middle + reach if hits < cases else 1)


class Durations:
    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, seconds: float) -> None:
        self._counts[float(f"{seconds:.2g}")] += 1

    def percentiles(self) -> Percentiles:
        """By nearest rank."""
        values = sorted(self._counts) or [0.0]
        ranks = list(accumulate(self._counts[value] for value in values))
        p50, p90, p99 = (values[bisect_left(ranks, percent * ranks[-1] / 100)] for percent in (50, 90, 99))
        return Percentiles(p50=p50, p90=p90, p99=p99, max=values[-1])
