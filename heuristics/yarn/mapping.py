"""From a snapshot to the cluster that the preemption monitor would see."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from preemption_planner.heuristics.yarn.cluster import App, Cluster, Container, QueueState
from preemption_planner.heuristics.yarn.settings import Settings
from preemption_planner.heuristics.yarn.units import Units
from preemption_planner.heuristics.yarn.user_limits import with_user_limits
from preemption_planner.models.amounts import NOTHING
from preemption_planner.models.entries import Allocation, Ask, Pod, UserSharing
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.queue_tree import ROOT
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import effective_max

_DEFAULT_SHARING = UserSharing()


def _reservations(state: ClusterState, units: Units) -> dict[str, Container]:
    """By ask. YARN has one reservation a node, so only the oldest ask's counts."""
    oldest = ((node, holders[0]) for node, holders in state.reservations.items())
    return {
        ask.id: Container(ask.id, number, units.up(ask.resources[units.kind]), node)
        for number, (node, ask) in enumerate(oldest)
        if units.kind in ask.resources
    }


def _app(number: int, pods: Sequence[Pod], units: Units, reservations: Mapping[str, Container]) -> App:
    """`pods` are its allocations and asks, oldest first."""
    used, masters, containers = 0, 0, []
    for age, pod in enumerate(pods):
        if isinstance(pod, Allocation) and (size := units.up(pod.resources.get(units.kind, 0))):
            opportunistic = pod.execution == "opportunistic"
            if not opportunistic:
                used += size
                masters += size * pod.originator
            if not pod.pinned:
                containers.append(
                    Container(pod.id, age, size, pod.node, -pod.priority, pod.originator, opportunistic)
                )
    reserved = [reservations[pod.id] for pod in pods if pod.id in reservations]
    priority = max(pod.priority for pod in pods)
    return App(pods[0].app, number, pods[0].user, priority, used, masters, containers, reserved)


@cached(8)
def _idle_leaves(state: ClusterState, units: Units) -> dict[str, tuple[int, list[App]]]:
    """Each leaf's usage and apps, before any demand. Preempted allocations are as good as gone."""
    staying = (pod for pod in state.snapshot().allocations if not pod.preempted)
    pods: list[Pod] = sorted([*staying, *state.asks.values()], key=attrgetter("id"))
    members: dict[tuple[str, str], list[Pod]] = {}
    for pod in sorted(pods, key=attrgetter("created")):
        members.setdefault((pod.queue, pod.app), []).append(pod)
    apps: dict[str, list[App]] = {}
    reservations = _reservations(state, units)
    for number, ((leaf, _), own) in enumerate(members.items()):
        apps.setdefault(leaf, []).append(_app(number, own, units, reservations))
    return {
        leaf: (sum(app.used + sum(held.size for held in app.reservations) for app in own), own)
        for leaf, own in apps.items()
    }


class _Mapper:
    def __init__(self, state: ClusterState, asks: Sequence[Ask], settings: Settings, units: Units) -> None:
        self.state, self.settings, self.units = state, settings, units
        self.idle = _idle_leaves(state, units)
        self.pending: dict[str, Counter[str]] = {}
        for ask in asks:
            size = units.up(ask.resources.get(units.kind, 0))
            self.pending.setdefault(ask.queue, Counter())[ask.app] += size
        stated = settings.minimum_allocation
        self.minimum_allocation = None if stated is None else units.read("minimum_allocation", stated)

    def queue(self, path: str) -> QueueState:
        tree, units = self.state.tree, self.units
        guaranteed = tree[path].guaranteed.get(units.kind)
        maximum = units.down(effective_max(self.state, path).get(units.kind, 0))
        children = [self.queue(child) for child in tree.children[path]]
        if not children:
            return self._leaf(path, maximum if path == ROOT else units.down(guaranteed or 0), maximum)
        return QueueState(
            path,
            # In YARN a parent's capacity covers its children's.
            sum(child.guaranteed for child in children) if guaranteed is None else units.down(guaranteed),
            maximum,
            used=sum(child.used for child in children),
            pending=sum(child.pending for child in children),
            net_pending=sum(child.net_pending for child in children),
            children=children,
        )

    def _leaf(self, path: str, guaranteed: int, maximum: int) -> QueueState:
        tree, units, pending = self.state.tree, self.units, self.pending.get(path)
        used, apps = self.idle.get(path, (0, []))
        sharing = tree[path].user_sharing or _DEFAULT_SHARING
        own_minimum = units.up(sharing.minimum_allocation.get(units.kind, 0))
        leaf = QueueState(
            path,
            guaranteed,
            maximum,
            used,
            disabled=bool(tree.disabled_by(path)),
            apps=[replace(a, pending=pending[a.id]) if a.id in pending else a for a in apps]
            if pending
            else apps,
            minimum_allocation=self.minimum_allocation or own_minimum or units.minimum_allocation,
            order_policy=self.settings.order_policy or sharing.order,
        )
        if not pending:
            return leaf
        stated = (sharing.user_limit or NOTHING).get(units.kind)
        return with_user_limits(leaf, sharing, None if stated is None else units.down(stated))


def cluster_of(state: ClusterState, asks: Sequence[Ask], settings: Settings, units: Units) -> Cluster:
    """The given asks are all the demand there is."""
    root = _Mapper(state, asks, settings, units).queue(ROOT)
    room = state.node_index.allocatable(units.kind)
    reservations, free = _reservations(state, units), state.free(units.kind)
    shortfalls = {
        held: held.size - units.down(int(free[state.node_number[held.node]]))
        for held in (reservations[ask.id] for ask in asks if ask.id in reservations)
    }
    return Cluster(units.down(int(room.clip(0).sum())), root.children or [root], shortfalls)
