"""The time limit of one question."""

import time

# Checking and writing up come after the search and take about this long for each victim.
SECONDS_PER_POD = 50e-6


class Clock:
    """It only ever stops work. What is searched, and in which order, never depends on it."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def expired(self) -> bool:
        return not self.left

    def part(self, fraction: float) -> "Clock":
        return Clock(self.left * fraction)

    def less(self, seconds: float) -> "Clock":
        return Clock(self.left - seconds)
