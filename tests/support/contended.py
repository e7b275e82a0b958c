"""Seeded synthetic clusters that are nearly full, with tight guarantees and awkward queue names."""

import random

NOW = 1_000_000
LEAVES = ["root.dev", "root.dev2", "root.ml.a", "root.ml.b", "root.ml.c.x", "root.ml.c.y", "root.web"]
PARENTS = ["root.ml", "root.ml.c"]


def _size(rng, most):
    size = {"cpu": rng.randint(1, most), "memory": rng.randint(1, 2 * most), "gpu": 1, "pods": 1}
    kept = {"cpu": 0.9, "memory": 0.8, "gpu": 0.1, "pods": 0.6}
    return {kind: amount for kind, amount in size.items() if rng.random() < kept[kind]} or {"cpu": 1}


def _fill(rng, node, ages):
    free = dict(node["capacity"])
    for number in range(rng.randint(0, 14)):
        size = _size(rng, 5)
        if all(amount <= free[kind] for kind, amount in size.items()):
            free = {kind: amount - size.get(kind, 0) for kind, amount in free.items()}
            queue = rng.choice(LEAVES)
            flags = {
                "opt_out": 0.1,
                "originator": 0.2,
                "pinned": 0.03,
                "preempted": 0.03,
                "won_by_preemption": 0.05,
            }
            yield {
                "id": f"{node['id']}-p{number}",
                "app": f"{queue}-{rng.randrange(3)}",
                "queue": queue,
                "node": node["id"],
                "resources": size,
                "priority": rng.choice([0, 0, 0, 5, 20]),
                "created": NOW - 100 - rng.randrange(ages),
                **{flag: True for flag, chance in flags.items() if rng.random() < chance},
            }


def _queue(rng, path, allocations, asking):
    inside = [a["resources"] for a in allocations if f"{a['queue']}.".startswith(f"{path}.")]
    held = {kind: sum(size.get(kind, 0) for size in inside) for kind in ("cpu", "memory")}
    queue = {"path": path}
    if rng.random() < 0.7:
        low, high = (2, 30) if f"{asking}.".startswith(f"{path}.") else (-15, 2)
        kinds = rng.choice([["cpu"], ["memory"], ["cpu", "memory"], ["cpu", "memory"]])
        queue["guaranteed"] = {kind: max(0, held[kind] + rng.randint(low, high)) for kind in kinds}
    if path in PARENTS and rng.random() < 0.3:
        queue["max"] = {kind: max(1, amount + rng.randint(-6, 4)) for kind, amount in held.items()}
    return queue


def contended(seed, nodes=8, asks=1, ages=10**5):
    """With few `ages`, many pods are created in the same second."""
    rng = random.Random(seed)
    machines = [
        {"id": f"n{n}", "capacity": {"cpu": rng.choice([8, 12, 16]), "memory": 24, "gpu": 2, "pods": 9}}
        for n in range(nodes)
    ]
    allocations = [pod for node in machines for pod in _fill(rng, node, ages)]
    asking = rng.choice(LEAVES)
    pending = [
        {
            "id": f"ask{n}",
            "app": f"new{n}",
            "queue": asking,
            "resources": _size(rng, 8) | {"cpu": rng.randint(5, 12)},
            "priority": 10,
            "created": NOW - 1000 + n,
        }
        for n in range(asks)
    ]
    # Most of the gaps are closed, so that few asks fit as things are.
    for node in machines:
        used = sum(a["resources"].get("cpu", 0) for a in allocations if a["node"] == node["id"])
        if rng.random() < 0.9:
            node["capacity"]["cpu"] = min(node["capacity"]["cpu"], max(1, used + rng.randint(-1, 3)))
    queues = [_queue(rng, path, allocations, asking) for path in (*PARENTS, *LEAVES)]
    return {"now": NOW, "queues": queues, "nodes": machines, "allocations": allocations, "asks": pending}
