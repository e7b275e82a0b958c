"""Tests that pick out pods, each with the keys under which an index can look them up."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from preemption_planner.models.amounts import FrozenMap
from preemption_planner.models.entries import Resident
from preemption_planner.models.pod_constraints import (
    UNCONSTRAINED,
    HostPort,
    PodConstraints,
    PodTerm,
    SpreadTerm,
    namespace_in,
)

# A label and its possible values; or None, and tags as `tags_of` gives them.
Lookup = tuple[str | None, Sequence[Hashable]]


def constraints_of(pod: Resident) -> PodConstraints:
    return pod.constraints or UNCONSTRAINED


def tags_of(constraints: PodConstraints) -> Iterator[Hashable]:
    yield from (held.port for held in constraints.host_ports)
    for volume in constraints.volumes:
        yield from (("claim", volume.claim), ("driver", volume.driver))
    for term in constraints.anti_affinity:
        yield "repels", term.topology_key, next(iter(term.labels.items()), None)


def _by_label(term: PodTerm | SpreadTerm) -> list[Lookup]:
    listed = [(test.key, test.values) for test in term.expressions if test.operator == "In"]
    return [*((key, [value]) for key, value in term.labels.items()), *listed]


class Selector(ABC):
    @abstractmethod
    def __call__(self, pod: Resident) -> bool: ...

    @abstractmethod
    def lookups(self) -> list[Lookup]:
        """Each of them finds every pod that passes, and maybe others."""


@dataclass(frozen=True)
class Matching(Selector):
    """The pods that all these terms, of a pod in `namespace`, select."""

    terms: tuple[PodTerm, ...]
    namespace: str

    def __call__(self, pod: Resident) -> bool:
        own = namespace_in(pod.name)
        return all(term.covers(own, self.namespace) and term.selects(pod.labels) for term in self.terms)

    def lookups(self) -> list[Lookup]:
        return [lookup for term in self.terms for lookup in _by_label(term)]


@dataclass(frozen=True)
class Spreading(Selector):
    """The pods that a spread term counts. For kube-scheduler, a term with no test counts none."""

    term: SpreadTerm
    namespace: str

    def __call__(self, pod: Resident) -> bool:
        term, is_leaving = self.term, vars(pod).get("terminating")
        is_selected = bool(term.labels or term.expressions) and term.selects(pod.labels)
        return is_selected and not is_leaving and namespace_in(pod.name) == self.namespace

    def lookups(self) -> list[Lookup]:
        return _by_label(self.term) if self.term.label_keys else [(None, ())]


@dataclass(frozen=True)
class Repelling(Selector):
    """The pods whose anti-affinity by one topology key selects a pod with this namespace and these labels."""

    topology_key: str
    namespace: str
    labels: FrozenMap[str]

    def term_of(self, pod: Resident) -> PodTerm | None:
        for term in constraints_of(pod).anti_affinity:
            is_selected = term.topology_key == self.topology_key and term.selects(self.labels)
            if is_selected and term.covers(self.namespace, namespace_in(pod.name)):
                return term
        return None

    def __call__(self, pod: Resident) -> bool:
        return self.term_of(pod) is not None

    def lookups(self) -> list[Lookup]:
        return [(None, [("repels", self.topology_key, label) for label in (None, *self.labels.items())])]


@dataclass(frozen=True)
class HoldingPort(Selector):
    port: HostPort

    def __call__(self, pod: Resident) -> bool:
        return any(map(self.port.clashes, constraints_of(pod).host_ports))

    def lookups(self) -> list[Lookup]:
        return [(None, [self.port.port])]


@dataclass(frozen=True)
class UsingVolume(Selector):
    """The pods with a volume whose `claim`, or whose `driver`, is `name`."""

    field: str
    name: str

    def __call__(self, pod: Resident) -> bool:
        return any(getattr(volume, self.field) == self.name for volume in constraints_of(pod).volumes)

    def lookups(self) -> list[Lookup]:
        return [(None, [(self.field, self.name)])]
