"""What a rule can find wrong with a plan."""

from collections.abc import Iterable

from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.entries import Allocation, Ask, Node


class Check:
    """One rule, as the checker sees it. It overrides the methods that it needs, and answers in words."""

    is_conflict = True

    def faults(self, plan: CheckedPlan) -> Iterable[str]:
        """What is wrong, whichever ask each victim is evicted for."""
        return ()

    def obstacles(self, plan: CheckedPlan, ask: Ask, node: Node) -> Iterable[Allocation]:
        """The victims that are in an ask's way on a node. For a conflict, each of them has to go."""
        return ()

    def denial(self, plan: CheckedPlan, ask: Ask) -> str | None:
        """Why a placed ask may not preempt at all."""
        return None

    def objection(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        """Why a victim is not one of this ask's candidates."""
        return None

    def excess(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        """Why this ask may not take a candidate, given all that the plan evicts."""
        return None
