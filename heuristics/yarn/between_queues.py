"""The second stage: a leaf pays its debt with its lowest-ranking apps' containers, wherever they run."""

from preemption_planner.heuristics.yarn.cluster import App, Container, QueueState
from preemption_planner.heuristics.yarn.selection import Selection
from preemption_planner.heuristics.yarn.settings import Settings, part_of


def collect_debt(leaf: QueueState, wanted: int, settings: Settings, selection: Selection) -> None:
    masters: list[tuple[App, Container]] = []
    for app in leaf.lowest_rank_first():
        for reservation in app.reservations:
            if wanted <= 0:
                return
            # It is cancelled even if it is too large for the budget, and then counts for nothing.
            selection.cancelled.append(reservation)
            wanted -= selection.charge(reservation)
        for container in selection.open_containers(app):
            if wanted <= 0:
                return
            if container.is_master:
                masters.append((app, container))
            else:
                wanted -= selection.take(leaf, app, container)
    spared = sum(container.size for _, container in masters)
    for app, container in masters:
        if wanted <= 0 or spared <= part_of(leaf.guaranteed, settings.maximum_am_resource_percent):
            return
        taken = selection.take(leaf, app, container)
        wanted, spared = wanted - taken, spared - taken
