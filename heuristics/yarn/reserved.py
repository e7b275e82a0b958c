"""The first stage: room for reserved containers, all or nothing on each node."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from preemption_planner.heuristics.yarn.cluster import App, Cluster, Container, QueueState, leaves
from preemption_planner.heuristics.yarn.debts import Purpose, leaf_debts
from preemption_planner.heuristics.yarn.resource import Resource
from preemption_planner.heuristics.yarn.selection import Selection
from preemption_planner.heuristics.yarn.settings import Settings


class _Resident(NamedTuple):
    queue: QueueState
    app: App
    container: Container


def _residents(
    cluster: Cluster, reservations: Iterable[Container], selection: Selection
) -> dict[str, list[_Resident]]:
    """What may be taken on each reserved node: the youngest app first, whatever its priority."""
    found: dict[str, list[_Resident]] = {reservation.node: [] for reservation in reservations}
    for queue in leaves(cluster.queues):
        for app in queue.apps:
            for container in app.containers:
                if container.node in found and not container.is_master and selection.is_open(container):
                    found[container.node].append(_Resident(queue, app, container))
    for residents in found.values():
        residents.sort(key=lambda resident: (-resident.app.number, -resident.container.number))
    return found


def _scan(
    residents: Sequence[_Resident],
    lack: Resource,
    owed: dict[str, Resource],
    selection: Selection,
    *,
    charging: bool,
) -> list[_Resident] | None:
    collected = []
    for resident in residents:
        size, path = resident.container.size, resident.queue.path
        if not (size.fits_in(selection.budget) and size.fits_in(owed[path])):
            continue
        if charging:
            owed[path], selection.budget = owed[path] - size, selection.budget - size
        collected.append(resident)
        if not (lack := lack - size):
            return collected
    return None


def make_room_for_reservations(cluster: Cluster, settings: Settings, selection: Selection) -> None:
    held = (each for leaf in leaves(cluster.queues) for app in leaf.apps for each in app.reservations)
    lacks = {each: lack for each in held if (lack := each.size - cluster.free[each.node])}
    if not lacks:
        return
    debts = leaf_debts(cluster, settings, selection.budget, Purpose.RESERVATIONS)
    owed, residents = {debt.leaf.path: debt.owed for debt in debts}, _residents(cluster, lacks, selection)
    price = {}
    for reservation, lack in lacks.items():
        if trial := _scan(residents[reservation.node], lack, owed, selection, charging=False):
            price[reservation] = lack.zero.plus(each.container.size for each in trial).ratio(reservation.size)
    for reservation in sorted(price, key=lambda each: (price[each], each.node)):
        # A scan that fails leaves the debts as they were, but what it took off the budget is lost.
        charged = dict(owed)
        if collected := _scan(
            residents[reservation.node], lacks[reservation], charged, selection, charging=True
        ):
            owed = charged
            for resident in collected:
                selection.choose(*resident)
