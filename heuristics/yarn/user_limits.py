"""Each user's limit in a leaf, and the demand that those limits let through."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from preemption_planner.heuristics.yarn.cluster import QueueState
from preemption_planner.models.entries import UserSharing
from preemption_planner.models.policy.shares import user_limit


def with_user_limits(leaf: QueueState, sharing: UserSharing, stated: int | None = None) -> QueueState:
    """The leaf with its users' limits and its demand filled in. A `stated` limit replaces the formula."""
    usage: Counter[str] = Counter()
    asked: Counter[str] = Counter()
    unreserved: Counter[str] = Counter()
    for app in leaf.apps:
        usage[app.user] += app.used
        if app.pending:
            asked[app.user] += app.pending
            unreserved[app.user] += max(0, app.pending - sum(held.size for held in app.reservations))

    def limits(users: Collection[str], active_usage: int | None) -> dict[str, int]:
        if stated is not None:
            return dict.fromkeys(users, stated)
        weights = {user: sharing.weights.get(user, 1) for user in users}
        summed, used = round(sum(weights.values()), 9), usage.total()
        return {
            user: user_limit(
                guarantee=leaf.guaranteed,
                maximum=leaf.max,
                usage=used,
                minimum_allocation=leaf.minimum_allocation,
                percent=sharing.minimum_percent,
                factor=sharing.factor,
                weight=weight,
                summed_weights=summed,
                active_usage=active_usage,
            )
            for user, weight in weights.items()
        }

    active = limits(asked, sum(usage[user] for user in asked))
    room = {user: max(0, limit - usage[user]) for user, limit in active.items()}
    return replace(
        leaf,
        pending=sum(min(asked[user], room[user]) for user in room),
        net_pending=sum(min(unreserved[user], room[user]) for user in room),
        user_limits=limits(usage, None),
    )
