"""In a shared leaf, users end within their shares, and evict one another only as the leaf allows."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan, breach, grouped, size_of, user_title
from preemption_planner.models.amounts import beyond, describe, minus
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.policy.shares import share_of, sharing_of, user_usage


class UserShareCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for (leaf, user), asks in _by_share(plan).items():
            usage = user_usage(plan.state, leaf).get(user, {})
            kept = minus(usage, plan.freed_under(leaf, user))
            if (over := beyond(share_of(plan.state, leaf, user), kept, size_of(asks))) and (
                usage or len(asks) > 1
            ):
                yield f"{user_title(user)} would be {describe(over)} over their share of {leaf}"

    def objection(self, plan: CheckedPlan, ask: Ask, victim: Allocation) -> str | None:
        if victim.queue != ask.queue or not (sharing := sharing_of(plan.state, ask)):
            return None
        if not sharing.preempts:
            return f"{victim.title} is in {ask.queue} too, where users do not evict one another"
        if victim.app == ask.app or victim.originator:
            kind = plan.state.terms.originator
            return f"{victim.title} is an {kind} or of the same application, so its own queue spares it"
        if victim.priority < ask.priority and (victim.user == ask.user or sharing.order == "priority_first"):
            return None
        if victim.user == ask.user:
            return f"{victim.title} is the same user's and has no lower priority"
        return _breach(plan, ask.queue, victim.user, frozenset(ask.resources))


def is_in_shared_leaf(plan: CheckedPlan, ask: Ask, victim: Allocation) -> bool:
    return victim.queue == ask.queue and sharing_of(plan.state, ask) is not None


def share_without_room(plan: CheckedPlan, ask: Ask) -> bool:
    """Whether its user's placed asks would pass their share, in one of its types, with nothing evicted."""
    state, asks = plan.state, _by_share(plan).get((ask.queue, ask.user))
    if not asks:
        return False
    usage = user_usage(state, ask.queue).get(ask.user, {})
    return bool(beyond(share_of(state, ask.queue, ask.user), usage, size_of(asks)).keys() & ask.resources)


@cached(1)
def _by_share(plan: CheckedPlan) -> dict[tuple[str, str], list[Ask]]:
    return grouped(plan.placed, lambda ask: [(ask.queue, ask.user)] if sharing_of(plan.state, ask) else [])


@cached(4096)
def _breach(plan: CheckedPlan, leaf: str, user: str, wanted: frozenset[str]) -> str | None:
    share = {kind: amount for kind, amount in share_of(plan.state, leaf, user).items() if kind in wanted}
    usage = user_usage(plan.state, leaf).get(user, {})
    return breach(user_title(user), "share", usage, plan.freed_under(leaf, user), share)


CHECK = UserShareCheck()
