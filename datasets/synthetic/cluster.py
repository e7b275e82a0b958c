"""A cluster under construction: nodes that fill up with pods, and the sums that quotas are set from."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any

from preemption_planner.models.amounts import CPU, spell_amounts
from preemption_planner.models.snapshot import FORMAT, lineage

NOW = 1_767_225_600
GIB = 2**30
GPU = "nvidia.com/gpu"
# Old enough to preempt under the default delay.
ASK_AGE = 120
# The kubelet's default.
POD_SLOTS = 110
_MISFITS_UNTIL_FULL = 8

Size = dict[str, int]
Document = dict[str, Any]


def size(cores: float, gib: float, gpus: int = 0) -> Size:
    return {CPU: round(cores * 1000), "memory": round(gib * GIB)} | ({GPU: gpus} if gpus else {})


def scaled(amounts: Mapping[str, int], factor: float) -> Size:
    """In whole cores and GiB, as an administrator would write a quota."""
    units = {CPU: 1000, "memory": GIB}
    return {
        kind: max(1, round(amount * factor / units.get(kind, 1))) * units.get(kind, 1)
        for kind, amount in sorted(amounts.items())
        if amount
    }


@dataclass(frozen=True)
class Pod:
    """`fields` are further fields of the native format. `age` is in seconds."""

    id: str
    app: str
    queue: str
    size: Size
    age: int = ASK_AGE
    fields: Document = field(default_factory=dict)

    def entry(self, created: int, slot: Size) -> Document:
        named = {"id": self.id, "app": self.app, "queue": self.queue}
        return named | {"resources": spell_amounts(self.size | slot), "created": created} | self.fields


class Cluster:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.nodes: dict[str, Document] = {}
        self.free: dict[str, Size] = {}
        self.capacity: Counter[str] = Counter()
        self.usage: dict[str, Counter[str]] = {}
        self.queues: list[Document] = []
        self.allocations: list[Document] = []
        self.asks: list[Document] = []
        self.settings: Document = {}
        # On Kubernetes every pod takes a slot, and that changes which victims YuniKorn picks.
        self.slot: Size = {"pods": 1}
        self._times: set[int] = set()

    def add_node(self, name: str, capacity: Size, **fields: Any) -> None:
        self.free[name] = capacity | dict.fromkeys(self.slot, POD_SLOTS)
        self.nodes[name] = {"id": name, "capacity": spell_amounts(self.free[name]), **fields}
        self.capacity.update(capacity)

    def add_nodes(self, count: int, shapes: list[Size]) -> None:
        for number in range(1, count + 1):
            self.add_node(f"node-{number}", self.rng.choice(shapes))

    def add_queue(
        self, path: str, guaranteed: Size | None = None, most: Size | None = None, **fields: Any
    ) -> None:
        quotas = {"guaranteed": guaranteed, "max": most}
        self.queues.append({"path": path} | {k: spell_amounts(v) for k, v in quotas.items() if v} | fields)

    def used(self, path: str) -> Size:
        return dict(self.usage.get(path, {}))

    def fits(self, wanted: Size, node: str) -> bool:
        return all(self.free[node].get(kind, 0) >= amount for kind, amount in (wanted | self.slot).items())

    def run(self, pod: Pod, node: str) -> None:
        # With tied creation times YuniKorn's choice is not defined, so a tie moves back a little.
        created = NOW - pod.age
        while created in self._times:
            created -= self.rng.randint(1, 1 + len(self._times) // 100)
        self._times.add(created)
        self.allocations.append(pod.entry(created, self.slot) | {"node": node})
        if pod.fields.get("execution") != "opportunistic":
            for kind, amount in (pod.size | self.slot).items():
                self.free[node][kind] -= amount
            for path in lineage(pod.queue):
                self.usage.setdefault(path, Counter()).update(pod.size)

    def fill(self, application: Callable[[int], Iterable[Pod]]) -> None:
        """Run applications on random nodes until each node has turned several pods away.

        An application stops at its first pod that finds no room, so none runs without its originator.
        """
        misfits = dict.fromkeys(self.nodes, 0)
        open_nodes, number = list(self.nodes), 0
        while open_nodes:
            number += 1
            for pod in application(number):
                if not self._place(pod, open_nodes, misfits):
                    break

    def _place(self, pod: Pod, open_nodes: list[str], misfits: dict[str, int]) -> bool:
        for _ in range(min(3, len(open_nodes))):
            index = self.rng.randrange(len(open_nodes))
            node = open_nodes[index]
            if self.fits(pod.size, node):
                self.run(pod, node)
                return True
            misfits[node] += 1
            if misfits[node] == _MISFITS_UNTIL_FULL:
                open_nodes[index] = open_nodes[-1]
                open_nodes.pop()
        return False

    def ask(self, pod: Pod) -> Document:
        """Add a pending pod, and return the question about it."""
        self.asks.append(pod.entry(NOW - pod.age, self.slot))
        return {"ask": pod.id}

    def snapshot(self) -> Document:
        sections = {"queues": self.queues, "nodes": list(self.nodes.values())}
        return {
            "format": FORMAT,
            "now": NOW,
            **self.settings,
            **sections,
            "allocations": self.allocations,
            "asks": self.asks,
        }
