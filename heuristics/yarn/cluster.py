"""A cluster as the preemption monitor sees it: one resource, in whole units."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from preemption_planner.heuristics.yarn.settings import OrderPolicy


class Container(NamedTuple):
    """Running or reserved. A larger `number` is younger, and a larger `priority` is less important."""

    id: str
    number: int
    size: int
    node: str
    priority: int = 0
    is_master: bool = False
    opportunistic: bool = False


@dataclass(frozen=True, eq=False)
class App:
    """A smaller `number` is older, and a larger `priority` is more important.

    `used` counts its masters, and leaves out reservations and opportunistic containers.
    """

    id: str
    number: int
    user: str
    priority: int
    used: int
    masters: int
    containers: Sequence[Container] = ()
    reservations: Sequence[Container] = ()
    pending: int = 0


@dataclass(frozen=True, eq=False)
class QueueState:
    """`used` and `pending` count reservations; `net_pending` does not. Users' limits cap both demands."""

    path: str
    guaranteed: int
    max: int
    used: int
    pending: int = 0
    net_pending: int = 0
    disabled: bool = False
    children: Sequence["QueueState"] = ()
    apps: Sequence[App] = ()
    user_limits: Mapping[str, int] = field(default_factory=dict)
    minimum_allocation: int = 1
    order_policy: OrderPolicy = "userlimit_first"

    def lowest_rank_first(self) -> list[App]:
        return sorted(self.apps, key=lambda app: (app.priority, -app.number))


@dataclass(frozen=True)
class Cluster:
    """`queues` are root's children. `shortfalls` is what each reservation in demand lacks on its node."""

    total: int
    queues: Sequence[QueueState]
    shortfalls: Mapping[Container, int] = field(default_factory=dict)


def leaves(queues: Iterable[QueueState]) -> Iterator[QueueState]:
    for queue in queues:
        yield from leaves(queue.children) if queue.children else [queue]
