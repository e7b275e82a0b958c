"""A plan cancels the reservations that are in its way, and only those that it may."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.policy.scope import may_cancel


class ReservationCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        state, cancelled = plan.state, dict.fromkeys(plan.decision.cancelled)
        for ask in plan.placed:
            node = plan.node_of[ask.id]
            for holder in (h for h in state.other_reservations(node, ask) if h.id not in plan.node_of):
                if may_cancel(state, ask, holder):
                    if holder.id not in cancelled:
                        yield f"{node} is reserved by {holder.title}, and the plan does not cancel that"
                elif not ask.required_node:
                    yield f"{node} is reserved by {holder.title}, which {ask.title} may not cancel"
        # YuniKorn cancels for an ask even when it then fails to place it, so every ask counts here.
        for loser in filter(None, map(state.asks.get, cancelled if plan.asked else ())):
            able = (ask for ask in plan.asks if ask.required_node in (None, loser.reserved_node))
            if loser.reserved_node and not any(may_cancel(state, ask, loser) for ask in able):
                yield f"the reservation of {loser.title} may not be cancelled"


CHECK = ReservationCheck()
