"""The time limit of one question."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Checking and writing up come after the search and take about this long for each victim.
SECONDS_PER_POD = 50e-6
# A full garbage collection walks the whole snapshot, for up to a second. Shorter limits cannot absorb that.
ABSORBS_A_PAUSE = 10
_NEVER = 2**30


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


@contextmanager
def without_long_pauses(time_limit: float) -> Iterator[None]:
    """Put off full garbage collections during a short limit. Young objects are still collected."""
    thresholds = gc.get_threshold()
    # If another thread has put them off, it is that thread's to undo.
    ours = time_limit < ABSORBS_A_PAUSE and thresholds[2] != _NEVER
    if ours:
        gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        if ours:
            gc.set_threshold(*thresholds)
