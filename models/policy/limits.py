"""User and group limits: which apply to an ask, and what already counts against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from preemption_planner.models.amounts import total
from preemption_planner.models.entries import Ask, Limit, Queue
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import Headroom

EVERYONE = "*"


@dataclass(frozen=True)
class AppliedLimit:
    """One limit as it applies to one user, or to one group's total."""

    queue: str
    limit: Limit
    kind: Literal["user", "group"]
    holder: str

    def counts(self, state: ClusterState, user: str, groups: Sequence[str]) -> bool:
        """Whether pods of this owner count against it."""
        if self.kind == "user":
            return user == self.holder
        if self.holder != EVERYONE:
            return self.holder in groups
        limits = state.tree[self.queue].limits
        return not any(user in limit.users or set(groups) & set(limit.groups) for limit in limits)

    def covers(self, state: ClusterState, ask: Ask) -> bool:
        return state.tree.is_under(ask.queue, self.queue) and self.counts(state, ask.user, ask.groups)

    @cached(4096, key=lambda self, state: (state, self))
    def headroom(self, state: ClusterState) -> Headroom:
        """Preempted allocations count against it."""
        owners, owner = state.table.owners
        counted = np.array([self.counts(state, *pair) for pair in owners], np.bool_)[owner]
        running = state.table.by_leaf(np.flatnonzero(counted & state.under(self.queue) & state.present))
        assumed = (state.asks[key].resources for key in state.assumed if self.covers(state, state.asks[key]))
        return Headroom(self.queue, self.limit.max, total([*running.values(), *assumed]))


def applied_limits(state: ClusterState, ask: Ask) -> list[AppliedLimit]:
    """The limits that bind an ask, from its leaf up."""
    chain = [queue for queue in state.tree.chain(ask.queue) if queue.limits]
    found = [
        AppliedLimit(queue.path, limit, "user", ask.user)
        for queue in chain
        if (limit := _naming(queue, ask.user) or _naming(queue, EVERYONE))
    ]
    if not any(_naming(queue, ask.user) for queue in chain):
        found += [
            AppliedLimit(queue.path, limit, "group", group)
            for queue in chain
            for names in (ask.groups, [EVERYONE])
            for limit in queue.limits
            for group in limit.groups
            if group in names
        ][:1]
    return [applied for applied in found if applied.limit.max]


def exceeded(state: ClusterState, ask: Ask) -> list[AppliedLimit]:
    """The limits that the ask would pass."""
    return [a for a in applied_limits(state, ask) if a.headroom(state).exceeded_by(ask.resources)]


def _naming(queue: Queue, user: str) -> Limit | None:
    return next((limit for limit in queue.limits if user in limit.users), None)
