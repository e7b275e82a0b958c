"""Running pods that look as if they die together, though the snapshot does not say so."""

from collections.abc import Iterable

import numpy as np

from preemption_planner.models.amounts import counted, gpus
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.plan import Plan

# Labels with which training operators and batch schedulers name a group of pods.
GROUP_LABELS = (
    "training.kubeflow.org/job-name",
    "jobset.sigs.k8s.io/jobset-name",
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io/name",
    "kueue.x-k8s.io/pod-group-name",
    "volcano.sh/job-name",
)


def gang_hint(state: ClusterState, plans: Iterable[Plan]) -> str | None:
    """For the first victim that has such a label, or has GPUs and twins in its application."""
    pods = filter(None, (state.allocation(victim.id) for plan in plans for victim in plan.victims))
    for pod in {pod.app: pod for pod in pods if not pod.gang}.values():
        label = next((key for key in GROUP_LABELS if key in pod.labels), None)
        if not (label or gpus(pod.resources)):
            continue
        apps, app = state.table.apps
        others = (state.table.rows[row] for row in np.flatnonzero(app == apps.get(pod.app, -1)).tolist())
        alike = sum(
            each.labels.get(label) == pod.labels[label] if label else each.resources == pod.resources
            for each in others
        )
        if alike > 1:
            return (
                f"Hint: {counted(alike, 'running pod')} of {pod.app} look like one job. "
                "If they die together, "
                f"say so with --gang {label or 'SELECTOR'}."
            )
    return None
