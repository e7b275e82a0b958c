"""Small snapshots in few words. A bare number is cores."""

NOW = 100_000


def amounts(size):
    return size if isinstance(size, dict) else {"cpu": size}


def queue(name, guaranteed=None, maximum=None, **fields):
    stated = {"guaranteed": guaranteed, "max": maximum}
    return {"path": f"root.{name}", **{k: amounts(v) for k, v in stated.items() if v is not None}, **fields}


def node(name, capacity, **fields):
    return {"id": name, "capacity": amounts(capacity), **fields}


def ask(name, size, leaf="prod", **fields):
    return {"id": name, "app": name, "queue": f"root.{leaf}", "resources": amounts(size), **fields}


def pod(name, size, leaf="batch", on="n1", **fields):
    return ask(name, size, leaf, node=on, **fields)


def sketch(nodes, pods, asks=(), queues=None, **top):
    """Pods are listed newest first. Unless told, root.prod is guaranteed plenty and root.batch nothing."""
    return {
        "now": NOW,
        "queues": queues or [queue("batch"), queue("prod", {"cpu": 100, "memory": 100})],
        "nodes": nodes if isinstance(nodes, list) else [node("n1", nodes)],
        "allocations": [{"created": NOW - 4000 * (age + 1)} | entry for age, entry in enumerate(pods)],
        "asks": list(asks),
        **top,
    }
