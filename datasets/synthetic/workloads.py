"""Made-up applications: the pods of each, originator first."""

from collections.abc import Iterator
from random import Random
from typing import Any

from preemption_planner.datasets.synthetic.cluster import Pod, size

HOUR = 3600


def _age(rng: Random) -> int:
    return rng.randint(HOUR // 4, 8 * HOUR)


def spark_job(rng: Random, number: int, queue: str) -> Iterator[Pod]:
    """A small driver, then executors of one size."""
    app, age = f"spark-{number}", _age(rng)
    opts_out = {"opt_out": True} if rng.random() < 0.3 else {}
    yield Pod(f"{app}-driver", app, queue, size(1, rng.choice([2, 4])), age, {"originator": True} | opts_out)
    cores = rng.choice([1, 2, 2, 4, 4, 8])
    executor = size(cores, cores * rng.choice([2, 4, 4, 6]))
    for index in range(1, rng.randint(2, 8) + 1):
        yield Pod(f"{app}-exec-{index}", app, queue, executor, age - 20 * index)


def service(rng: Random, number: int, queue: str) -> Iterator[Pod]:
    """Replicas of one size and priority."""
    app, age, cores = f"service-{number}", _age(rng), rng.choice([0.5, 1, 2, 3, 4, 6])
    replica = size(cores, cores * rng.choice([2, 4, 6]))
    fields: dict[str, Any] = {"priority": 100} if rng.random() < 0.2 else {}
    for index in range(1, rng.randint(1, 4) + 1):
        yield Pod(f"{app}-{index}", app, queue, replica, age - 20 * index, fields)


def training_job(rng: Random, number: int, queue: str) -> Iterator[Pod]:
    """Workers that die together, or one notebook."""
    age, workers = _age(rng), rng.choice([1, 1, 2, 2, 4])
    app = f"{'train' if workers > 1 else 'notebook'}-{number}"
    gpus = rng.choice([1, 2, 4]) if workers > 1 else 1
    for index in range(workers):
        fields = {"gang": "workers"} if workers > 1 else {}
        yield Pod(f"{app}-{index}", app, queue, size(6 * gpus, 48 * gpus, gpus), age - index, fields)


def yarn_application(rng: Random, number: int, queue: str, user: str) -> Iterator[Pod]:
    """A master and its containers, a fifth of them opportunistic. YARN's default looks at memory alone."""
    app, age = f"application-{number}", _age(rng)
    owner = {"user": user, "priority": rng.choice([0, 0, 1, 2])}
    yield Pod(f"{app}-master", app, queue, {"memory": 2**30}, age, owner | {"originator": True})
    container = {"memory": rng.choice([2, 4, 4, 8]) * 2**30}
    for index in range(1, rng.randint(3, 10) + 1):
        execution = {"execution": "opportunistic"} if rng.random() < 0.2 else {}
        yield Pod(f"{app}-{index}", app, queue, container, age - 20 * index, owner | execution)
