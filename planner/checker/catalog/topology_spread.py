"""No ask takes its domain further above the emptiest one than it allows."""

from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from preemption_planner.checker.base import Check
from preemption_planner.checker.neighbours import neighbours, residents, victims_near
from preemption_planner.checker.plan import CheckedPlan, titles
from preemption_planner.models.entries import Allocation, Ask, Node
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.selectors import Spreading, constraints_of
from preemption_planner.models.pod_constraints import SpreadTerm, namespace_in


class TopologySpreadCheck(Check):
    is_conflict = False

    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask, node, own in plan.constrained():
            for term in own.spread:
                if (domain := node.labels.get(term.topology_key)) is None:
                    yield f"{node.id} lacks the label for the spread of {ask.title}, {term}"
                    continue
                selector, (nodes, counts, least) = (
                    Spreading(term, namespace_in(ask.name)),
                    _census(plan, ask, term),
                )
                # It is among the counts already if its node is.
                count = counts[domain] + (selector(ask) and node.id not in nodes)
                if count - least > term.max_skew:
                    others = titles(neighbours(plan, ask, node, selector, term.topology_key))
                    yield (
                        f"with {others} in {domain}, {ask.title} would make its spread of {term} "
                        f"skewed by {count - least}, where {term.max_skew} is allowed"
                    )

    def obstacles(self, plan: CheckedPlan, ask: Ask, node: Node) -> Iterator[Allocation]:
        for term in constraints_of(ask).spread:
            near = victims_near(plan, node, Spreading(term, namespace_in(ask.name)), term.topology_key)
            yield from (victim for victim in near if victim.node in _census(plan, ask, term)[0])


_AS_CENSUS = attrgetter("constraints", "required_node", "node_selector", "node_affinity", "tolerations")


@cached(4096, key=lambda plan, ask, term: (plan, (term, namespace_in(ask.name), _AS_CENSUS(ask))))
def _census(plan: CheckedPlan, ask: Ask, term: SpreadTerm) -> tuple[set[str], Counter[str], int]:
    """The nodes that count, the matching pods by domain, and the fewest in any."""
    keys = {each.topology_key for each in constraints_of(ask).spread}
    nodes = [node for node in plan.state.nodes if keys <= node.labels.keys()]
    if term.honor_node_affinity:
        nodes = [n for n in nodes if (n.id == ask.required_node if ask.required_node else ask.selects(n))]
    if term.honor_taints:
        nodes = list(filter(ask.tolerates, nodes))
    names, domains = {node.id for node in nodes}, {node.labels[term.topology_key] for node in nodes}
    pods = residents(plan, Spreading(term, namespace_in(ask.name)))
    counts = Counter(node.labels[term.topology_key] for _, node in pods if node.id in names)
    return names, counts, min(counts[domain] for domain in domains) if len(domains) >= term.min_domains else 0


CHECK = TopologySpreadCheck()
