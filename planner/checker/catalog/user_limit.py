"""The placed asks keep users and groups within their limits, before any eviction."""

from collections.abc import Iterator
from functools import partial

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan, grouped, size_of, user_title
from preemption_planner.models.amounts import beyond, describe
from preemption_planner.models.policy.limits import applied_limits


class UserLimitCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        state = plan.state
        for applied, asks in grouped(plan.placed, partial(applied_limits, state)).items():
            added = size_of(ask for ask in plan.placed if applied.covers(state, ask))
            wanted = {kind: added.get(kind, 0) for kind in size_of(asks)}
            if over := beyond(applied.limit.max, applied.headroom(state).used, wanted):
                who = user_title(applied.holder) if applied.kind == "user" else f"group {applied.holder}"
                yield f"{who} would be {describe(over)} over the limit on {applied.queue}"


CHECK = UserLimitCheck()
