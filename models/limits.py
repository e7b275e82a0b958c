"""User and group limits: which apply to an ask, and what already counts against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from preemption_planner.models.amounts import beyond, total
from preemption_planner.models.entries import Ask, Limit, Queue
from preemption_planner.models.ledger import Ledger

EVERYONE = "*"


@dataclass(frozen=True)
class Allowance:
    """One limit as it applies to one user, or to one group's total."""

    queue: str
    limit: Limit
    kind: Literal["user", "group"]
    holder: str

    def counts(self, ledger: Ledger, user: str, groups: Sequence[str]) -> bool:
        """Whether pods of this owner count against it."""
        if self.kind == "user":
            return user == self.holder
        if self.holder != EVERYONE:
            return self.holder in groups
        limits = ledger.tree[self.queue].limits
        return not any(user in limit.users or set(groups) & set(limit.groups) for limit in limits)

    def covers(self, ledger: Ledger, ask: Ask) -> bool:
        return ledger.tree.is_under(ask.queue, self.queue) and self.counts(ledger, ask.user, ask.groups)

    def held(self, ledger: Ledger) -> dict[str, int]:
        """What counts against it before any eviction, preempted allocations included."""

        def in_snapshot() -> dict[str, int]:
            owners, owner = ledger.columns.owners
            counted = np.array([self.counts(ledger, *pair) for pair in owners], np.bool_)[owner]
            return total(ledger.columns.by_leaf(np.flatnonzero(counted & ledger.under(self.queue))).values())

        started = (ask.resources for ask in ledger.started if self.covers(ledger, ask))
        return total([ledger.remember(self, in_snapshot), *started])


def allowances(ledger: Ledger, ask: Ask) -> list[Allowance]:
    """The limits that bind an ask, from its leaf up."""
    chain = [queue for queue in ledger.tree.chain(ask.queue) if queue.limits]
    found = [
        Allowance(queue.path, limit, "user", ask.user)
        for queue in chain
        if (limit := _naming(queue, ask.user) or _naming(queue, EVERYONE))
    ]
    if not any(_naming(queue, ask.user) for queue in chain):
        found += [
            Allowance(queue.path, limit, "group", group)
            for queue in chain
            for names in (ask.groups, [EVERYONE])
            for limit in queue.limits
            for group in limit.groups
            if group in names
        ][:1]
    return [allowance for allowance in found if allowance.limit.max]


def exceeded(ledger: Ledger, ask: Ask) -> list[Allowance]:
    """The limits that the ask would pass."""
    return [a for a in allowances(ledger, ask) if beyond(a.limit.max, a.held(ledger), ask.resources)]


def _naming(queue: Queue, user: str) -> Limit | None:
    return next((limit for limit in queue.limits if user in limit.users), None)
