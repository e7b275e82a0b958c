"""Outside a shared leaf, an ask needs a claim, and its victims come from outside the claim queue."""

from preemption_planner.checker.base import Check
from preemption_planner.checker.catalog.user_share import is_in_shared_leaf
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.amounts import beyond, describe
from preemption_planner.models.entries import Allocation, Ask, Queue
from preemption_planner.models.index.cache import cached


class ClaimCheck(Check):
    def objection(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        if ask.required_node or is_in_shared_leaf(plan, ask, victim):
            return None
        if no_claim := missing_claim(plan, ask):
            return no_claim
        claim = _claim_queue(plan, ask.queue)
        if claim and plan.state.tree.is_under(victim.queue, claim.path):
            return f"{victim.title} is inside {claim.path}, whose guarantee is being claimed"
        return None


def _claim_queue(plan: CheckedPlan, leaf: str) -> Queue | None:
    return next((queue for queue in plan.state.tree.chain(leaf) if queue.guaranteed), None)


@cached(4096, key=lambda plan, ask: (plan, ask.id))
def missing_claim(plan: CheckedPlan, ask: Ask) -> str | None:
    """Why an ask that needs a claim has none, with all the placed asks counted."""
    if ask.required_node:
        return None
    if (claim := _claim_queue(plan, ask.queue)) is None:
        return f"neither {ask.queue} nor a queue above it has a guarantee"
    asked = {kind: plan.asked_under(claim.path)[kind] for kind in ask.resources}
    over = beyond(claim.guaranteed, plan.state.usage[claim.path], asked)
    return f"{claim.path} would be {describe(over)} over its guarantee" if over else None


CHECK = ClaimCheck()
