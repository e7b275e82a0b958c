"""The first stage: room for reserved containers, all or nothing on each node."""

from collections.abc import Sequence
from typing import NamedTuple

from preemption_planner.heuristics.yarn.cluster import App, Cluster, Container, QueueState, leaves
from preemption_planner.heuristics.yarn.debts import leaf_debts
from preemption_planner.heuristics.yarn.selection import Selection
from preemption_planner.heuristics.yarn.settings import Settings


class _Resident(NamedTuple):
    queue: QueueState
    app: App
    container: Container


def _residents(cluster: Cluster, selection: Selection) -> dict[str, list[_Resident]]:
    """What may be taken on each reserved node: the youngest app first, whatever its priority."""
    found: dict[str, list[_Resident]] = {reservation.node: [] for reservation in cluster.shortfalls}
    for queue in leaves(cluster.queues):
        for app in queue.apps:
            for container in app.containers:
                if container.node in found and not container.is_master and selection.is_open(container):
                    found[container.node].append(_Resident(queue, app, container))
    for residents in found.values():
        residents.sort(key=lambda resident: (-resident.app.number, -resident.container.number))
    return found


def _scan(
    residents: Sequence[_Resident], lack: int, owed: dict[str, int], selection: Selection, *, charging: bool
) -> list[_Resident] | None:
    collected = []
    for resident in residents:
        size = resident.container.size
        if size > min(selection.budget, owed[resident.queue.path]):
            continue
        if charging:
            owed[resident.queue.path] -= selection.charge(resident.container)
        collected.append(resident)
        lack -= size
        if lack <= 0:
            return collected
    return None


def make_room_for_reservations(cluster: Cluster, settings: Settings, selection: Selection) -> None:
    debts = leaf_debts(cluster, settings, selection.budget, for_reservations=True)
    owed, residents = {debt.leaf.path: debt.owed for debt in debts}, _residents(cluster, selection)
    price = {}
    for reservation, lack in cluster.shortfalls.items():
        if lack > 0 and (trial := _scan(residents[reservation.node], lack, owed, selection, charging=False)):
            price[reservation] = sum(resident.container.size for resident in trial) / reservation.size
    for reservation in sorted(price, key=price.__getitem__):
        # A scan that fails leaves the debts as they were, but what it took off the budget is lost.
        charged, lack = dict(owed), cluster.shortfalls[reservation]
        if collected := _scan(residents[reservation.node], lack, charged, selection, charging=True):
            owed = charged
            for resident in collected:
                selection.choose(*resident)
