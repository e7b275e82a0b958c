"""Alibaba's trace as a workload, with its own arrival times and durations.

The trace is a sample that has some fifty pods running at a time. To fill more nodes than those need, several
stretches of it are laid over each other.
"""

from collections import Counter
from dataclasses import replace
from random import Random

from preemption_planner.datasets.alibaba import Trace
from preemption_planner.datasets.synthetic.cluster import NOW, Cluster, Document, Pod
from preemption_planner.models.amounts import counted
from preemption_planner.models.errors import InputError

# Stretches are added until what runs at the start takes this share of the cores or of the GPUs.
LOAD = 0.8
MOST_STRETCHES = 5000
_NODES_TRIED = 200


def replay(trace: Trace, rng: Random, nodes: int, seconds: int) -> Document:
    cluster, arrivals, asked = Cluster(rng), list[Document](), Counter[str]()
    chosen = trace.set_up(cluster, nodes)
    shapes = list({(*node.size.items(), node.model): node for node in chosen}.values())
    pods = [pod for pod in trace.pods if any(map(pod.could_run_on, shapes))]
    if not pods:
        raise InputError(f"no pod of the trace can run on these {counted(nodes, 'node')}")
    for number in range(1, MOST_STRETCHES):
        start = rng.choice(pods).created
        for pod in (pod for pod in pods if start - pod.lifetime < pod.created < start + seconds):
            name, fields = f"{pod.name}-{number}", {"runs_for": pod.lifetime}
            copy = Pod(name, name, pod.queue, pod.size, start - pod.created, fields | pod.fields)
            if copy.age <= 0:
                arrivals.append(copy.entry(NOW - copy.age, cluster.slot))
                continue
            asked.update(pod.size)
            tried = rng.sample(chosen, min(nodes, _NODES_TRIED))
            if node := next(
                (n for n in tried if cluster.fits(pod.size, n.name) and pod.could_run_on(n)), None
            ):
                cluster.run(replace(copy, fields=fields), node.name)
        if any(asked[kind] > LOAD * amount for kind, amount in cluster.capacity.items()):
            break
    return cluster.snapshot() | {"arrivals": sorted(arrivals, key=lambda ask: ask["created"])}
