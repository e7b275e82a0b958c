"""The queues that a configuration defines, and those that it creates on demand."""

from collections.abc import Iterator

from preemption_planner.models.entries import Queue
from preemption_planner.models.errors import InputError, quoted
from preemption_planner.models.index.queue_tree import ROOT
from preemption_planner.models.policy.consistency import contradictions
from preemption_planner.models.readers.queues import settings as queue_settings
from preemption_planner.models.readers.queues.application_limits import ApplicationLimits
from preemption_planner.models.readers.queues.config import (
    LimitConfig,
    PartitionConfig,
    QueueConfig,
    Resources,
    Template,
)
from preemption_planner.models.readers.queues.config_files import Setup
from preemption_planner.models.readers.text.notes import Notes, at
from preemption_planner.models.snapshot import lineage
from preemption_planner.models.validation import validate


class Hierarchy:
    """One partition. `queues` and `limits` start with the configured queues, and `create` adds to them."""

    def __init__(self, setup: Setup, partition: str | None, notes: Notes) -> None:
        self._notes = notes
        for warning in setup.warnings:
            notes.add(warning)
        self.configured: dict[str, QueueConfig] = {}
        self.queues: dict[str, Queue] = {}
        self.parents = {ROOT}
        self.limits = ApplicationLimits()
        with at(setup.source):
            partitions = {
                p.name.lower() or queue_settings.DEFAULT_PARTITION: p for p in setup.config.partitions
            }
            if len(partitions) < len(setup.config.partitions):
                raise InputError("two partitions have the same name")
            self.partition = partitions[queue_settings.choose_partition(partitions, partition, notes)]
            self._add(ROOT, _root_of(self.partition))
        for path in self.configured:
            for fault in self._faults(path):
                notes.add(f"YuniKorn would reject this configuration, since {fault} in", path)

    def switches(self) -> dict[str, bool]:
        preemption = self.partition.preemption
        return {
            "preemption_enabled": preemption.enabled,
            "quota_preemption_enabled": preemption.quotapreemptionenabled,
        }

    def create(self, path: str) -> Queue:
        """Add a dynamic leaf, with the child template of the nearest ancestor that has one."""
        above = lineage(path)[1:]
        templates = (self.configured[parent].childtemplate for parent in above if parent in self.configured)
        self.parents.update(above)
        self._set(path, next((template for template in templates if template != Template()), Template()), ())
        return self.queues[path]

    def _add(self, path: str, config: QueueConfig) -> None:
        if path in self.configured:
            raise InputError(f"the queue {quoted(path)} is defined twice; names ignore case")
        self.configured[path] = config
        self._set(path, config, config.limits)
        if config.parent or config.queues:
            self.parents.add(path)
        for child in config.queues:
            self._add(f"{path}.{child.name}", child)

    def _set(self, path: str, config: Template, limits: tuple[LimitConfig, ...]) -> None:
        notes, resources = self._notes, config.resources
        if resources.max and not any(resources.max.values()):
            notes.add("a max of nothing but zeros is taken as written, but YuniKorn may ignore it, in", path)
        fields = {
            "path": path,
            "guaranteed": queue_settings.guarantee(resources.guaranteed, path, notes),
            "max": queue_settings.ceiling(resources.max, path, notes),
            "limits": queue_settings.owner_limits(limits, path, notes),
        }
        self.queues[path] = validate(Queue, fields | queue_settings.policies(config.properties, path, notes))
        self.limits.of_queue[path] = config.maxapplications
        self.limits.of_owners[path] = queue_settings.application_limits(limits)

    def _faults(self, path: str) -> Iterator[str]:
        config = self.configured[path]
        above = (self.configured[parent].resources for parent in lineage(path)[1:])
        return contradictions(config.resources, (child.resources for child in config.queues), above)


def _root_of(partition: PartitionConfig) -> QueueConfig:
    """YuniKorn supplies a missing root, and a partition's limits are root's."""
    has_root = [queue.name for queue in partition.queues] == [ROOT]
    root = partition.queues[0] if has_root else QueueConfig(name=ROOT, queues=partition.queues)
    if root.resources != Resources():
        raise InputError("root may not set resources: its maximum is the size of the cluster")
    if partition.limits and root.limits and partition.limits != root.limits:
        raise InputError("the partition and root have different limits; keep one list")
    return root.model_copy(update={"limits": root.limits or partition.limits})
