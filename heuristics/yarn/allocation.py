"""Between rounds: nodes report in turn, and the scheduler gives each one container or one reservation."""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import islice

from preemption_planner.heuristics.yarn.cluster import App, Cluster, Container, QueueState, leaves
from preemption_planner.heuristics.yarn.resource import Resource
from preemption_planner.heuristics.yarn.user_limits import active_limits, refresh

# Containers that start here are younger than any in the snapshot.
_NEW = 2**62


class _Offer(Enum):
    TAKEN = auto()
    DECLINED = auto()
    # An app has a request that its queue has no headroom for.
    BLOCKED = auto()


class Allocator:
    """It changes the cluster. It knows no locality, and never reserves twice for one request."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._started = cluster, 0
        self._above = {child: queue for queue in _all(cluster.queues) for child in queue.children}
        own = [(leaf, app) for leaf in leaves(cluster.queues) for app in leaf.apps]
        self._home = {
            each.id: pair
            for pair in own
            for each in (*pair[1].containers, *pair[1].requests, *pair[1].reservations)
        }
        self._asked = {each.id for _, app in own for each in app.requests}
        self._reserved = {held.node: held for _, app in own for held in app.reservations}
        self._smallest = min(leaf.minimum_allocation for leaf in leaves(cluster.queues))
        self._admitted: dict[QueueState, list[App]] = {}

    def kill(self, container: Container) -> None:
        leaf, app = self._home[container.id]
        app.containers.remove(container)
        self._account(leaf, app, container, container.size.zero - container.size)

    def cancel(self, reservation: Container) -> None:
        leaf, app = self._home[reservation.id]
        app.reservations.remove(self._reserved.pop(reservation.node))
        self._use(leaf, reservation.size.zero - reservation.size)

    def settle(self) -> None:
        """Until no node has anything more to give."""
        nodes = [node for node in self._cluster.free if node not in self._cluster.closed]
        while any([self._heartbeat(node) for node in nodes]):  # noqa: C419
            nodes = [node for node in nodes if self._cluster.free[node]]
        for queue in self._cluster.queues:
            refresh(queue)

    def _heartbeat(self, node: str) -> bool:
        cluster = self._cluster
        if held := self._reserved.get(node):
            leaf, app = self._home[held.id]
            # A reservation for an ask that is not in question stays as it is.
            if fits := held.size.fits_in(cluster.free[node]) and held.id in self._asked:
                self.cancel(held)
                self._start(leaf, app, held)
            return fits
        if not self._smallest.fits_in(cluster.free[node]):
            return False
        headroom = cluster.total - cluster.total.zero.plus(queue.used for queue in cluster.queues)
        return self._offer(cluster.queues, node, headroom) is _Offer.TAKEN

    def _offer(self, siblings: Sequence[QueueState], node: str, headroom: Resource) -> _Offer:
        """The emptiest queue goes first. Room that one is blocked on is kept from the others."""
        outcome = _Offer.DECLINED
        for queue in sorted(siblings, key=lambda q: (not q.guaranteed, q.fullness, -q.guaranteed.shares[0])):
            own = headroom.each_min(queue.max - queue.used)
            found = (
                self._offer(queue.children, node, own) if queue.children else self._offer_in(queue, node, own)
            )
            if found is _Offer.TAKEN:
                return found
            if found is _Offer.BLOCKED:
                headroom, outcome = headroom - own.each_or_zero(), found
        return outcome

    def _offer_in(self, leaf: QueueState, node: str, headroom: Resource) -> _Offer:
        for app in self._within_limits(leaf):
            request = app.requests[0]._replace(node=node)
            alike = [
                each
                for each in app.reservations
                if each.priority == request.priority and each.id in self._asked
            ]
            if not request.size.fits_in(headroom + app.reserved):
                return _Offer.BLOCKED
            has_headroom = request.size.fits_in(headroom)
            waiting = next(
                (r for r in islice(app.requests, len(alike) + 1) if all(r.id != a.id for a in alike)), None
            )
            is_all_reserved = waiting is None or waiting.priority != request.priority
            if request.size.fits_in(self._cluster.free[node]):
                if alike and (is_all_reserved or not has_headroom):
                    self.cancel(waiting := alike[0])
                self._start(leaf, app, (waiting or request)._replace(node=node))
                return _Offer.TAKEN
            if waiting and has_headroom and not is_all_reserved:
                app.reservations.append(self._reserved.setdefault(node, waiting._replace(node=node)))
                self._use(leaf, waiting.size)
                return _Offer.TAKEN
        return _Offer.DECLINED

    def _within_limits(self, leaf: QueueState) -> list[App]:
        """The apps that ask for something, in order. A user at their limit still gets one more container."""
        if leaf not in self._admitted:
            asking = [app for app in leaf.in_order() if app.requests and app.is_active]
            usage = leaf.usage_by_user() if asking else {}
            limits = active_limits(leaf, usage) if asking else {}
            self._admitted[leaf] = [a for a in asking if usage[a.user] - a.reserved <= limits[a.user]]
        return self._admitted[leaf]

    def _start(self, leaf: QueueState, app: App, container: Container) -> None:
        app.requests.remove(next(each for each in app.requests if each.id == container.id))
        self._started += 1
        app.containers.append(container._replace(number=_NEW + self._started))
        app.pending -= container.size
        self._account(leaf, app, container, container.size)

    def _account(self, leaf: QueueState, app: App, container: Container, change: Resource) -> None:
        if not container.opportunistic:
            self._cluster.free[container.node] -= change
            app.used += change
            app.masters += change if container.is_master else change.zero
            self._use(leaf, change)

    def _use(self, leaf: QueueState, change: Resource) -> None:
        self._admitted.pop(leaf, None)
        queue: QueueState | None = leaf
        while queue:
            queue.used, queue = queue.used + change, self._above.get(queue)


def _all(queues: Sequence[QueueState]) -> list[QueueState]:
    return [each for queue in queues for each in (queue, *_all(queue.children))]
