"""Task groups: the placeholders that hold room, and the members that wait to take it over."""

from collections.abc import Iterator
from typing import NamedTuple

from preemption_planner.models.entries import Allocation, Ask, Pod


class TaskGroup(NamedTuple):
    """Each by id. A placeholder may be pending or running."""

    placeholders: dict[str, Pod]
    members: dict[str, Ask]

    def running(self) -> list[Allocation]:
        return [pod for pod in self.placeholders.values() if isinstance(pod, Allocation)]


class TaskGroups:
    def __init__(self) -> None:
        self._groups: dict[tuple[str, str], TaskGroup] = {}

    def add(self, pod: Pod) -> None:
        if pod.task_group and (pod.placeholder or isinstance(pod, Ask)):
            group = self._groups.setdefault((pod.app, pod.task_group), TaskGroup({}, {}))
            if isinstance(pod, Ask) and not pod.placeholder:
                group.members[pod.id] = pod
            else:
                group.placeholders[pod.id] = pod

    def discard(self, pod: Pod) -> None:
        if group := self._groups.get(key := (pod.app, pod.task_group or "")):
            group.placeholders.pop(pod.id, None)
            group.members.pop(pod.id, None)
            if not any(group):
                del self._groups[key]

    def __iter__(self) -> Iterator[TaskGroup]:
        """Those with a pending member."""
        return iter([group for group in self._groups.values() if group.members])
