"""Between queues: a leaf pays its debt with its lowest-ranking apps' containers, wherever they run."""

from preemption_planner.heuristics.yarn.cluster import App, Container, QueueState
from preemption_planner.heuristics.yarn.resource import Resource
from preemption_planner.heuristics.yarn.selection import Selection, Wanted
from preemption_planner.heuristics.yarn.settings import Settings
from preemption_planner.models.yarn import single


def collect_debt(leaf: QueueState, debt: Resource, settings: Settings, selection: Selection) -> None:
    wanted, masters = Wanted(debt, settings.conservative_drf), list[tuple[App, Container]]()
    for app in reversed(leaf.in_order()):
        for reservation in app.reservations:
            if not wanted.left:
                return
            if reservation.id not in selection.cancelled:
                # It is cancelled even if it is too large for the budget, and then counts for nothing.
                selection.cancelled[reservation.id] = reservation
                _ = wanted and selection.charge(reservation, wanted)
        for container in selection.open_containers(app):
            if not wanted:
                return
            if container.is_master:
                masters.append((app, container))
            else:
                selection.take(leaf, app, container, wanted)
    spared = debt.zero.plus(container.size for _, container in masters)
    percent = settings.maximum_am_resource_percent if leaf.master_percent is None else leaf.master_percent
    for app, container in masters:
        if not wanted or spared <= leaf.guaranteed.part(single(percent)):
            return
        if selection.take(leaf, app, container, wanted):
            spared -= container.size
