"""Plain numbers as the YARN engine's amounts of one type, and back."""

from preemption_planner.heuristics.yarn.resource import Resource


def one(amount, cluster=100):
    return Resource([amount], (cluster,))


def plain(resource):
    [amount] = resource.amounts
    return amount
