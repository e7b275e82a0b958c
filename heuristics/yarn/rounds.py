"""Round after round, with what is freed given out in between, until the monitor marks nothing."""

from dataclasses import dataclass, field

from preemption_planner.heuristics.yarn.allocation import Allocator
from preemption_planner.heuristics.yarn.cluster import Cluster, Container
from preemption_planner.heuristics.yarn.monitor import run_round
from preemption_planner.heuristics.yarn.settings import Settings


@dataclass
class Rounds:
    """`count` is of the rounds that killed something."""

    killed: list[Container] = field(default_factory=list)
    cancelled: dict[str, Container] = field(default_factory=dict)
    count: int = 0
    is_at_rest: bool = False


def run_to_rest(cluster: Cluster, settings: Settings) -> Rounds:
    """It changes the cluster. A killed container is not asked for again."""
    allocator, rounds, marked = Allocator(cluster), Rounds(), set[str]()
    allocator.settle()
    idle = 0
    while rounds.count < settings.rounds and idle < 3:
        selection = run_round(cluster, settings).selection
        # A container dies only if it is still chosen after the wait, and a lost reservation can change that.
        dying = [c for c in selection.chosen.values() if c.id in marked or not selection.cancelled]
        marked, idle = set(selection.chosen), 0 if dying else idle + (1 if selection.cancelled else 3)
        for reservation in selection.cancelled.values():
            allocator.cancel(reservation)
        for container in dying:
            allocator.kill(container)
        rounds.killed += dying
        rounds.cancelled |= selection.cancelled
        rounds.count += bool(dying)
        allocator.settle()
    rounds.is_at_rest = idle >= 3
    return rounds
