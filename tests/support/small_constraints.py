"""Constraints between pods for the small cases. Few labels, ports and claims, so that they meet often."""

import random

KINDS = ("host_ports", "anti_affinity", "affinity", "spread", "volumes")
ZONE_X = [{"labels": [{"key": "zone", "values": ["x"]}]}]
VOLUMES = (
    {"claim": "only", "exclusive": True},
    {"claim": "zonal", "node_affinity": ZONE_X, "driver": "disk"},
    *({"claim": name, "driver": "disk"} for name in "abc"),
)


def _term(rng):
    tests = (
        *({"labels": {"role": role}} for role in ("web", "web", "web", "db")),
        {"expressions": [{"key": "role", "operator": "NotIn", "values": ["db"]}]},
        {"expressions": [{"key": "role", "values": ["web", "db"]}]},
        {},
    )
    return {"topology_key": rng.choice(["host", "zone"])} | rng.choice(tests)


def _one(rng, kind):
    if kind == "host_ports":
        return {"port": 80} | rng.choice(
            [{}, {}, {"protocol": "UDP"}, {"address": "10.0.0.1"}, {"address": "10.0.0.2"}]
        )
    if kind == "volumes":
        return rng.choice(VOLUMES)
    if kind == "spread":
        return _term(rng) | rng.choice(
            [{}, {}, {"max_skew": 2}, {"min_domains": 3}, {"honor_node_affinity": False}]
        )
    return _term(rng) | rng.choice([{}, {"namespaces": ["*"]}, {"namespaces": ["a"]}])


def _dress(rng, pod, kinds, chance):
    pod |= {
        "name": f"{rng.choice('aaaab')}/{pod['id']}",
        "labels": rng.choice([{"role": "web"}, {"role": "web"}, {"role": "db"}, {}]),
    }
    chosen = {
        kind: [_one(rng, kind) for _ in range(rng.choice([1, 1, 2]))]
        for kind in kinds
        if rng.random() < chance
    }
    return pod | {"constraints": chosen} if chosen else pod


def with_constraints(raw, seed, kinds=KINDS):
    rng = random.Random(seed)
    kinds = rng.sample(kinds, min(len(kinds), rng.choice([1, 1, 2, 3])))
    for node in raw["nodes"]:
        zone = rng.choice([{"zone": "x"}, {"zone": "x"}, {"zone": "y"}, {"zone": "y"}, {}])
        node["labels"] = zone | node.get("labels", {}) | {"host": node["id"]}
        node["capacity"] = {kind: n + rng.choice([0, 0, 2, 4]) for kind, n in node["capacity"].items()}
        node["attach_limits"] = [{"driver": "disk", "count": rng.randint(1, 3)}] * (rng.random() < 0.8)
        if rng.random() < 0.2:
            node["foreign"] = [_dress(rng, {"id": f"other-{node['id']}"}, kinds, 0.3)]
            del node["foreign"][0]["id"]
    chance = 0.6 if "volumes" in kinds else 0.25
    raw["allocations"] = [
        _dress(rng, pod, kinds, chance) | {"restarts": rng.random() < 0.9} for pod in raw["allocations"]
    ]
    asks = raw["asks"] = [_dress(rng, ask, kinds, 0.85) for ask in raw["asks"]]
    for ask in asks[1:] if rng.random() < 0.6 else ():
        ask |= {"labels": asks[0]["labels"], "constraints": asks[0].get("constraints")}
        ask["name"] = asks[0]["name"][:2] + ask["id"]
    return raw
