"""A cluster as the Capacity Scheduler sees it."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from preemption_planner.heuristics.yarn.resource import Resource
from preemption_planner.models.entries import UserSharing
from preemption_planner.models.yarn import OrderPolicy


class Container(NamedTuple):
    """Running, reserved or requested. A larger `number` is younger, a larger `priority` less important."""

    id: str
    number: int
    size: Resource
    node: str
    priority: int = 0
    is_master: bool = False
    opportunistic: bool = False


@dataclass(eq=False)
class App:
    """A smaller `number` is older, and a larger `priority` is more important.

    `used` counts its masters, and leaves out reservations and opportunistic containers. `pending` is the
    sum of its `requests`, reserved or not. Unless it `is_active`, a limit on masters holds it back.
    """

    id: str
    number: int
    user: str
    priority: int
    used: Resource
    masters: Resource
    pending: Resource
    containers: list[Container] = field(default_factory=list)
    reservations: list[Container] = field(default_factory=list)
    requests: deque[Container] = field(default_factory=deque)
    is_active: bool = True

    @property
    def reserved(self) -> Resource:
        return self.used.zero.plus(held.size for held in self.reservations)


@dataclass(eq=False)
class QueueState:
    """`used` and `pending` count reservations; `net_pending` does not. Users' limits cap both demands.

    `stated_limit` replaces the formula for users' limits.
    """

    path: str
    guaranteed: Resource
    max: Resource
    used: Resource
    pending: Resource
    net_pending: Resource
    minimum_allocation: Resource
    disabled: bool = False
    children: Sequence["QueueState"] = ()
    apps: Sequence[App] = ()
    user_limits: Mapping[str, Resource] = field(default_factory=dict)
    sharing: UserSharing = field(default_factory=UserSharing)
    stated_limit: Resource | None = None
    order_policy: OrderPolicy = "userlimit_first"
    is_fair: bool = False
    master_percent: float | None = None

    @property
    def fullness(self) -> float:
        return self.used.ratio(self.guaranteed) if self.guaranteed else 1

    def in_order(self) -> list[App]:
        """As they are served. Fair order goes by memory alone, and then favours those that ask for more."""
        if self.is_fair:
            return sorted(self.apps, key=lambda app: (app.used.amounts[0], not app.pending, app.number))
        return self.by_priority()

    def by_priority(self) -> list[App]:
        return sorted(self.apps, key=lambda app: (-app.priority, app.number))

    def usage_by_user(self) -> dict[str, Resource]:
        """Reservations count."""
        usage: dict[str, Resource] = {}
        for app in self.apps:
            usage[app.user] = usage.get(app.user, self.used.zero) + app.used + app.reserved
        return usage


@dataclass(frozen=True)
class Cluster:
    """`queues` are root's children, and `free` is by node. `closed` nodes take no new container."""

    total: Resource
    queues: Sequence[QueueState]
    free: dict[str, Resource] = field(default_factory=dict)
    closed: frozenset[str] = frozenset()


def leaves(queues: Iterable[QueueState]) -> Iterator[QueueState]:
    for queue in queues:
        yield from leaves(queue.children) if queue.children else [queue]
