"""The time limit of one question, and the means to end it early."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from preemption_planner.models.amounts import counted

# Checking a plan and building it come after the search, and take about this long for each victim.
SECONDS_PER_POD = 50e-6


@dataclass
class Monitor:
    """Follows one thread's searches. Setting `interrupted`, as a signal handler may, ends them all."""

    show: Callable[[str | None], object] = lambda status: None
    interrupted: bool = False


MONITOR: ContextVar[Monitor | None] = ContextVar("monitor", default=None)


class Deadline:
    """It only ever stops work. What is searched, and in which order, never depends on it."""

    def __init__(self, seconds: float) -> None:
        self._end, self.monitor = time.monotonic() + seconds, MONITOR.get() or Monitor()

    @property
    def left(self) -> float:
        return 0.0 if self.monitor.interrupted else max(0.0, self._end - time.monotonic())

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


def progress(victims: int, bound: int) -> str:
    return f"{counted(victims, 'victim')}, bound {bound:,}, gap {1 - bound / victims if victims else 0:.0%}"
