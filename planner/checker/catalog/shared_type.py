"""A victim has a type that its ask wants."""

from preemption_planner.checker.base import Check
from preemption_planner.models.entries import Allocation, Ask


class SharedTypeCheck(Check):
    """Gang-mates need not, so `Preemptor` tests the one member that serves the ask."""


def shares_a_type(ask: Ask, victim: Allocation) -> bool:
    return not ask.resources.keys().isdisjoint(victim.resources)


CHECK = SharedTypeCheck()
