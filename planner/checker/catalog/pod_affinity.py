"""Each ask is near a pod that matches all its terms, or is in the first group of such pods."""

from collections.abc import Iterable, Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.neighbours import ANYWHERE, residents, victims_near
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.entries import Allocation, Ask, Node, Resident
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.selectors import Matching, constraints_of
from preemption_planner.models.pod_constraints import namespace_in
from preemption_planner.models.text import listed


class PodAffinityCheck(Check):
    is_conflict = False

    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask, node, own in plan.constrained():
            if own.affinity and not _is_met(plan, selector := _selector(ask), node):
                lost = [
                    v for term in own.affinity for v in victims_near(plan, node, selector, term.topology_key)
                ]
                without = f" once {lost[0].title} is gone" if lost else ""
                terms = listed(map(str, own.affinity))
                yield f"nothing near {node.id} would meet the affinity of {ask.title} to {terms}{without}"

    def obstacles(self, plan: CheckedPlan, ask: Ask, node: Node) -> Iterable[Allocation]:
        selector = _selector(ask)
        pods = victims_near(plan, node, selector, ANYWHERE) if selector.terms and selector(ask) else []
        return [pod for pod in pods if any(_domains(selector, plan.node(pod.node)))]


def _selector(pod: Resident) -> Matching:
    return Matching(constraints_of(pod).affinity, namespace_in(pod.name))


def _domains(selector: Matching, node: Node) -> tuple[tuple[str, str] | None, ...]:
    keys = (term.topology_key for term in selector.terms)
    return tuple((key, node.labels[key]) if key in node.labels else None for key in keys)


@cached(4096)
def _places(plan: CheckedPlan, selector: Matching) -> tuple[set[object], set[object]]:
    """The domains with a matching pod; and apart from those, where matching asks with these very terms go."""
    anchored, peers = set[object](), set[object]()
    for pod, node in residents(plan, selector):
        if isinstance(pod, Ask) and pod.id in plan.node_of and _selector(pod) == selector:
            peers.add(_domains(selector, node))
        else:
            anchored.update(filter(None, _domains(selector, node)))
    return anchored, peers


def _is_met(plan: CheckedPlan, selector: Matching, node: Node) -> bool:
    (anchored, peers), own = _places(plan, selector), _domains(selector, node)
    return all(own) and (anchored.issuperset(own) or (not anchored and peers == {own}))


CHECK = PodAffinityCheck()
