"""No two pods on a node hold one host port."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.neighbours import SAME_NODE, neighbours, victims_near
from preemption_planner.checker.plan import CheckedPlan, titles
from preemption_planner.models.entries import Allocation, Ask, Node
from preemption_planner.models.index.selectors import HoldingPort, constraints_of


class HostPortCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask, node, own in plan.constrained():
            for port in own.host_ports:
                if holders := neighbours(plan, ask, node, HoldingPort(port), SAME_NODE):
                    yield f"{titles(holders)} would hold the host port {port} of {ask.title} on {node.id}"

    def obstacles(self, plan: CheckedPlan, ask: Ask, node: Node) -> Iterator[Allocation]:
        for port in constraints_of(ask).host_ports:
            yield from victims_near(plan, node, HoldingPort(port), SAME_NODE)


CHECK = HostPortCheck()
