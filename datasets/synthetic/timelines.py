"""Synthetic workloads: Spark-like applications that arrive over time in queues with guarantees."""

from collections.abc import Callable
from random import Random
from typing import Any

from preemption_planner.datasets.synthetic.cluster import NOW, Document

_TREES = (("batch", "prod"), ("batch", "dev", "prod"), ("east.etl", "east.web", "west.etl", "west.web"))
_GIB_PER_CORE = 4
# Of one job of the `steady` family.
_MEAN_CORE_SECONDS = 8200


class _Workload:
    def __init__(self, rng: Random, nodes: int) -> None:
        self.rng, self.arrivals = rng, list[Document]()
        self.cores = [rng.choice((8, 16, 24, 24)) for _ in range(nodes)]
        self.leaves = [f"root.{leaf}" for leaf in rng.choice(_TREES)]
        weights = [rng.uniform(0.3, 1) * (number + 1) for number in range(len(self.leaves))]
        promised = sum(self.cores) * rng.uniform(0.8, 1)
        self.guarantees = [max(1, round(promised * weight / sum(weights))) for weight in weights]
        self._applications = 0

    def _queue(self, path: str, cores: int) -> Document:
        rng = self.rng
        queue: Document = {"path": path, "guaranteed": {"cpu": cores, "memory": f"{cores * _GIB_PER_CORE}Gi"}}
        queue |= {"preemption_delay": rng.choice((10, 60))} if rng.random() < 0.3 else {}
        queue |= {"application_sort": "fair"} if rng.random() < 0.25 else {}
        return queue | ({"max": {"cpu": round(cores * rng.uniform(1.5, 3))}} if rng.random() < 0.15 else {})

    def submit(self, queue: str, second: float, executors: int, runs_for: int, priority: int = 0) -> int:
        """A driver, and its executors a few seconds later. Returns the cores that they ask for."""
        rng, self._applications = self.rng, self._applications + 1
        app, cores = f"job-{self._applications}", rng.choice((1, 1, 2, 2, 3, 4, 4, 6))
        shared: Document = {"app": app, "queue": queue, "priority": priority, "restarts": rng.random() < 0.7}
        shared |= {"opt_out": rng.random() < 0.08}
        shared |= (
            {"node_selector": {"zone": rng.choice("ab"[: len(self.cores)])}} if rng.random() < 0.1 else {}
        )
        size = {"cpu": cores, "memory": f"{cores * rng.choice((2, 3, 4, 4, 6))}Gi", "pods": 1}
        driver = {"cpu": 1, "memory": f"{rng.choice((2, 4, 6))}Gi", "pods": 1}
        for number in range(executors + 1):
            self.arrivals.append(
                shared
                | {
                    "id": f"{app}-exec-{number}" if number else f"{app}-driver",
                    "resources": size if number else driver,
                    "originator": not number,
                    "created": NOW + round(second) + (3 + number if number else 0),
                    "runs_for": runs_for + rng.randint(0, 50),
                    "grace": rng.randint(1, 30),
                }
            )
        return 1 + cores * executors

    def daemon(self, second: float) -> None:
        name = f"agent-{len(self.arrivals)}"
        size = {"cpu": self.rng.choice((1, 2)), "memory": "4Gi", "pods": 1}
        self.arrivals.append(
            {"id": name, "app": name, "queue": self.leaves[-1], "resources": size, "priority": 2_000_000_000}
            | {
                "created": NOW + round(second),
                "required_node": f"node-{self.rng.randrange(len(self.cores))}",
            }
        )

    def document(self) -> Document:
        nodes: list[dict[str, Any]] = [
            {
                "id": f"node-{number}",
                "capacity": {"cpu": cores, "memory": f"{cores * _GIB_PER_CORE}Gi", "pods": 110},
                "labels": {"zone": "ab"[number % 2]},
            }
            for number, cores in enumerate(self.cores)
        ]
        return {
            "now": NOW,
            "node_sort": self.rng.choice(("fair", "fair", "binpacking")),
            "queues": list(map(self._queue, self.leaves, self.guarantees)),
            "nodes": nodes,
            "arrivals": sorted(self.arrivals, key=lambda ask: ask["created"]),
        }


def reclaim(rng: Random, nodes: int, seconds: int) -> Document:
    """One queue borrows the idle cluster for long jobs, and then the others want their guarantees back."""
    workload, asked = _Workload(rng, nodes), 0
    wanted = sum(workload.cores) * rng.uniform(0.5, 1)
    while asked < wanted:
        asked += workload.submit(
            workload.leaves[0], rng.uniform(0, 60), rng.randint(4, 12), rng.randint(400, 1500)
        )
    for _ in range(round(nodes * seconds / 900 * rng.uniform(0.6, 1.5))):
        queue, priority = (
            rng.choice(workload.leaves[1:] * 3 + workload.leaves[:1]),
            rng.choice((0, 0, 10, 100)),
        )
        workload.submit(
            queue, rng.uniform(0.1, 0.75) * seconds, rng.randint(1, 5), rng.randint(90, 500), priority
        )
    if rng.random() < 0.25:
        workload.daemon(rng.uniform(0.1, 0.6) * seconds)
    return workload.document()


def steady(rng: Random, nodes: int, seconds: int) -> Document:
    """Jobs arrive at random in every queue, and on average ask for most of the cluster."""
    workload, second = _Workload(rng, nodes), 0.0
    supply = sum(workload.cores) * rng.uniform(0.6, 0.8)
    while second < seconds:
        is_batch = rng.random() < 0.25
        queue = workload.leaves[0] if is_batch else rng.choice(workload.leaves[1:])
        executors, runs_for = (
            (rng.randint(4, 12), rng.randint(400, 1500))
            if is_batch
            else (rng.randint(1, 5), rng.randint(90, 500))
        )
        workload.submit(queue, second, executors, runs_for)
        second += rng.expovariate(supply / _MEAN_CORE_SECONDS)
    return workload.document()


WORKLOADS: dict[str, Callable[[Random, int, int], Document]] = {"reclaim": reclaim, "steady": steady}
