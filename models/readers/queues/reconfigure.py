"""A snapshot under another queue configuration. As on a reload, no application changes queue."""

from collections.abc import Iterable
from typing import TypeVar

from preemption_planner.models.entries import Pod, Queue
from preemption_planner.models.readers.queues.config_files import Setup
from preemption_planner.models.readers.queues.hierarchy import Hierarchy
from preemption_planner.models.readers.queues.placement import Submission, place
from preemption_planner.models.readers.queues.settings import RECOVERY_QUEUE, homes
from preemption_planner.models.readers.text.notes import Notes
from preemption_planner.models.snapshot import Snapshot, lineage
from preemption_planner.models.validation import validate

P = TypeVar("P", bound=Pod)


def reconfigured(snapshot: Snapshot, setup: Setup, partition: str | None) -> Snapshot:
    notes = Notes()
    hierarchy = Hierarchy(setup, partition, notes)
    before = {queue.path.lower(): queue for queue in snapshot.queues}
    tenants = {pod.queue.lower(): pod for pod in (*snapshot.allocations, *snapshot.asks)}
    # Where the configuration does not decide `maxapplications`, today's verdict on each ask stands.
    undecided = set()
    for path in sorted(tenants.keys() - hierarchy.configured.keys()):
        if not _carry_over(hierarchy, path, before, tenants[path], notes):
            undecided.add(path)
    leaves = homes(tenants, hierarchy.queues, notes)
    queues = {leaf: validate(Queue, {"path": leaf}) for leaf in sorted(leaves.values())} | hierarchy.queues
    for path, leaf in leaves.items():
        if path in before and before[path].user_sharing:
            queues[leaf] = queues[leaf].model_copy(update={"user_sharing": before[path].user_sharing})
    asks = (
        ask if ask.queue.lower() in undecided else ask.model_copy(update={"over_application_limit": False})
        for ask in snapshot.asks
    )
    changed = {
        **hierarchy.switches(),
        "queues": tuple(queues[path] for path in sorted(queues)),
        "asks": _moved(asks, leaves),
    }
    # Unmoved allocations keep their indexes.
    if any(leaves[queue.lower()] != queue for queue in {a.queue for a in snapshot.allocations}):
        changed["allocations"] = _moved(snapshot.allocations, leaves)
    return hierarchy.limits.applied_to(notes.added_to(snapshot.model_copy(update=changed)))


def _carry_over(hierarchy: Hierarchy, path: str, before: dict[str, Queue], tenant: Pod, notes: Notes) -> bool:
    """Keep a queue that has pods but is not configured. True if its application limit is known."""
    old = before[path]
    if _would_create(hierarchy, path, tenant):
        kept: dict[str, object] = {
            field: getattr(old, field) for field in ("guaranteed", "max") if field in old.from_namespace
        }
        queue = hierarchy.create(path).model_copy(update={**kept, "from_namespace": old.from_namespace})
        hierarchy.queues[path] = queue
        if (queue.guaranteed, queue.max) != (old.guaranteed, old.max):
            notes.add(
                "shown as YuniKorn would create them anew, which it does only once they have emptied", path
            )
        if "applications" not in old.from_namespace:
            return True
        hierarchy.limits.of_queue[path] = 0
        return False
    if path != RECOVERY_QUEUE:
        notes.add("not in the configuration, so they keep their pods and settings until they drain", path)
    for above in lineage(path):
        if above in before and above not in hierarchy.queues:
            hierarchy.queues[above] = before[above].model_copy(update={"path": above})
    return False


def _would_create(hierarchy: Hierarchy, path: str, tenant: Pod) -> bool:
    """Whether the placement rules would make this queue for one of its pods."""
    parent, _, name = path.rpartition(".")
    namespace, slash, _ = (tenant.name or "").partition("/")
    tags = {"namespace": namespace if slash else name, "namespace.parentqueue": parent}
    return any(
        place(hierarchy, Submission(requested, tenant.user, tenant.groups, tags)) == path
        for requested in (path, name, "")
    )


def _moved(pods: Iterable[P], leaves: dict[str, str]) -> tuple[P, ...]:
    return tuple(
        pod if (leaf := leaves[pod.queue.lower()]) == pod.queue else pod.model_copy(update={"queue": leaf})
        for pod in pods
    )
