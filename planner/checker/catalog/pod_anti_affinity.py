"""No ask shares a domain with a pod that it repels, or that repels it."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.neighbours import neighbours, victims_near
from preemption_planner.checker.plan import CheckedPlan, titles
from preemption_planner.models.entries import Allocation, Ask, Node
from preemption_planner.models.index.selectors import Matching, Repelling, constraints_of
from preemption_planner.models.pod_constraints import namespace_in


class PodAntiAffinityCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask in plan.placed:
            node = plan.node(plan.node_of[ask.id])
            for selector, key in _selectors(plan, ask):
                if not (pods := neighbours(plan, ask, node, selector, key)):
                    continue
                near = f"{ask.title} on {node.id} would be near"
                if isinstance(selector, Matching):
                    yield f"{near} {titles(pods)}, against its anti-affinity to {selector.terms[0]}"
                # Another placed ask has that fault itself.
                elif pod := next(
                    (p for p in pods if not isinstance(p, Ask) or p.id not in plan.node_of), None
                ):
                    yield f"{near} {pod.title}, against that pod's anti-affinity to {selector.term_of(pod)}"

    def obstacles(self, plan: CheckedPlan, ask: Ask, node: Node) -> Iterator[Allocation]:
        for selector, key in _selectors(plan, ask):
            yield from victims_near(plan, node, selector, key)


def _selectors(plan: CheckedPlan, ask: Ask) -> Iterator[tuple[Matching | Repelling, str]]:
    namespace = namespace_in(ask.name)
    for term in constraints_of(ask).anti_affinity:
        yield Matching((term,), namespace), term.topology_key
    for key in sorted(plan.state.anti_affinity_keys()[0]):
        yield Repelling(key, namespace, ask.labels), key


CHECK = PodAntiAffinityCheck()
