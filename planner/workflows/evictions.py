"""A plan's victims as Kubernetes Eviction objects, for an operator to review and send."""

from typing import Any

from preemption_planner.models.entries import Allocation
from preemption_planner.models.errors import InputError, quoted
from preemption_planner.models.index.state import state_of
from preemption_planner.models.plan import Plan
from preemption_planner.models.snapshot import Snapshot


def evictions(snapshot: Snapshot, plan: Plan) -> dict[str, Any]:
    """A `v1` List. Each UID precondition spares a newer pod that has since taken the victim's name."""
    state = state_of(snapshot)
    items = []
    for victim in plan.victims:
        allocation = state.allocation(victim.id)
        if allocation is None:
            raise InputError(f"the victim {quoted(victim.id)} is not running in this snapshot")
        items.append(_eviction(allocation))
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _eviction(pod: Allocation) -> dict[str, Any]:
    namespace, _, name = (pod.name or "").partition("/")
    if not namespace or not name or "/" in name or pod.id == pod.name:
        raise InputError(
            f"cannot write an Eviction for {quoted(pod.title)}: "
            "that needs its name as namespace/pod and its UID as id"
        )
    return {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": pod.id}},
    }
