"""The last step of queue preemption, which cuts the list of victims by comparing it with the ask."""

from collections.abc import Mapping, Sequence

from preemption_planner.models.amounts import total
from preemption_planner.models.entries import Allocation


def outweighs(size: Mapping[str, int], freed: Mapping[str, int]) -> bool:
    """False as soon as one type is exceeded, however short the others are. Free space plays no part."""
    shared = [(size[kind], amount) for kind, amount in freed.items() if kind in size]
    return not shared or (
        all(wanted >= got for wanted, got in shared) and any(wanted > got for wanted, got in shared)
    )


def is_final(size: Mapping[str, int], freed: Mapping[str, int]) -> bool:
    """Whether no victim further down the list can change what is evicted."""
    exceeded = any(freed.get(kind, 0) > amount for kind, amount in size.items())
    return exceeded or all(freed.get(kind, 0) == amount for kind, amount in size.items())


def trim(size: Mapping[str, int], listed: Sequence[Allocation]) -> list[Allocation]:
    """Those that are evicted: none at all if the ask outweighs the whole list."""
    evicted: list[Allocation] = []
    walked: dict[str, int] = {}
    for pod in listed:
        if outweighs(size, walked):
            evicted.append(pod)
        walked = total([walked, pod.resources])
    return [] if outweighs(size, walked) else evicted
