"""The time limit of one question."""

import time

# Checking a plan and building it come after the search, and take about this long for each victim.
SECONDS_PER_POD = 50e-6


class Deadline:
    """It only ever stops work. What is searched, and in which order, never depends on it."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def expired(self) -> bool:
        return not self.left

    def check(self) -> None:
        if self.expired:
            raise TimeoutError

    def part(self, fraction: float) -> "Deadline":
        return Deadline(self.left * fraction)

    def less(self, seconds: float) -> "Deadline":
        return Deadline(self.left - seconds)
