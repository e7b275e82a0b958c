"""PodDisruptionBudgets as budgets."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from preemption_planner.models.errors import quoted
from preemption_planner.models.readers.kubernetes.pod_facts import label_set, requirements
from preemption_planner.models.readers.kubernetes.shapes import KubeBudget, KubePod
from preemption_planner.models.readers.text.notes import Notes, at
from preemption_planner.models.readers.text.shapes import as_text


def budgets_of(
    budgets: Sequence[KubeBudget], pods: Iterable[KubePod], allocations: Collection[str], notes: Notes
) -> list[dict[str, Any]]:
    """Those that cover at least one of the allocations."""
    if not budgets:
        return []
    # By namespace, and by namespace and label, so that no budget has to look at every pod.
    index: dict[tuple[str, ...], list[KubePod]] = defaultdict(list)
    for pod in pods:
        for pair in ((), *label_set(pod.metadata.labels).items()):
            index[pod.metadata.namespace, *pair].append(pod)
    found = []
    for budget in sorted(budgets, key=lambda budget: budget.metadata.title):
        with at(f"PodDisruptionBudget {budget.metadata.title}"):
            covered = _covered(budget, index)
            if members := sorted(pod.key for pod in covered if pod.key in allocations):
                allowed = max(0, _allowed(budget, covered, notes))
                found.append({"name": budget.metadata.title, "allowed": allowed, "members": members})
    return found


def _covered(budget: KubeBudget, index: dict[tuple[str, ...], list[KubePod]]) -> list[KubePod]:
    selector, namespace = budget.spec.selector, budget.metadata.namespace
    if selector is None:
        return []
    wanted, tests = label_set(selector.match_labels).items(), requirements(selector.match_expressions)
    # An empty selector means every pod in policy/v1, and none before that.
    if not wanted and not tests and budget.api_version == "policy/v1beta1":
        return []
    fewest = min((index.get((namespace, *pair), []) for pair in ((), *wanted)), key=len)
    labelled = ((pod, label_set(pod.metadata.labels)) for pod in fewest)
    return [
        pod for pod, labels in labelled if wanted <= labels.items() and all(t.matches(labels) for t in tests)
    ]


def _allowed(budget: KubeBudget, covered: Sequence[KubePod], notes: Notes) -> int:
    status, spec = budget.status, budget.spec
    filled = status.observed_generation or status.disruptions_allowed or status.expected_pods
    if filled and not 0 < status.observed_generation < budget.metadata.generation:
        return status.disruptions_allowed
    notes.add(
        "worked out from their spec, since these disruption budgets have no current status",
        budget.metadata.title,
    )
    healthy = sum(map(_is_healthy, covered))
    if spec.max_unavailable is not None:
        return healthy - max(0, len(covered) - _scaled(spec.max_unavailable, len(covered)))
    return healthy - _scaled(spec.min_available or 0, len(covered))


def _is_healthy(pod: KubePod) -> bool:
    unready = any(c.type == "Ready" and as_text(c.status).lower() != "true" for c in pod.status.conditions)
    return bool(pod.spec.node_name) and not unready and not pod.metadata.deletion_timestamp


def _scaled(value: int | str, pods: int) -> int:
    """A count, or a percentage rounded up."""
    match = re.fullmatch(r"([0-9]{1,9})(%?)", str(value))
    if not match:
        raise ValueError(f"{quoted(value)} is not a number of pods or a percentage")
    return -(-int(match[1]) * pods // 100) if match[2] else int(match[1])
