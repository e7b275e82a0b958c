"""What the stages of a round share: the containers chosen so far, and the budget."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from preemption_planner.heuristics.yarn.cluster import App, Container, QueueState


@dataclass
class Selection:
    """A choice lowers the budget, but no queue's or user's usage."""

    budget: int
    skip_opportunistic: bool = False
    chosen: dict[str, Container] = field(default_factory=dict)
    cancelled: list[Container] = field(default_factory=list)
    over_budget: list[Container] = field(default_factory=list)
    _by_queue: dict[str, list[tuple[App, Container]]] = field(default_factory=dict)

    def is_open(self, container: Container) -> bool:
        return container.id not in self.chosen and not (self.skip_opportunistic and container.opportunistic)

    def open_containers(self, app: App) -> list[Container]:
        """The least important first, and among those the youngest."""
        return sorted(filter(self.is_open, app.containers), key=lambda c: (-c.priority, -c.number))

    def choose(self, queue: QueueState, app: App, container: Container) -> None:
        self.chosen[container.id] = container
        self._by_queue.setdefault(queue.path, []).append((app, container))

    def charge(self, container: Container) -> int:
        """Its size, now off the budget; or 0 if it is too large for what is left."""
        if container.size > self.budget:
            self.over_budget.append(container)
            return 0
        self.budget -= container.size
        return container.size

    def take(self, queue: QueueState, app: App, container: Container) -> int:
        """Choose it if the budget allows, and say how much that gained."""
        if gained := self.charge(container):
            self.choose(queue, app, container)
        return gained

    def chosen_in(self, queue: QueueState) -> list[tuple[App, Container]]:
        return self._by_queue.get(queue.path, [])


def discounted(debt: int, chosen: Iterable[tuple[App, Container]]) -> int:
    """A container that would pay off the whole debt is not deducted, so the debt is collected twice."""
    for _, container in chosen:
        if debt > container.size:
            debt -= container.size
    return debt
