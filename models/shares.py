"""Each user's share of a leaf that has `user_sharing`."""

import math
from fractions import Fraction

import numpy as np

from preemption_planner.models.amounts import total
from preemption_planner.models.columns import Mask, summed
from preemption_planner.models.ledger import Ledger, ledger_of
from preemption_planner.models.scope import effective_max


def _as_typed(number: float) -> Fraction:
    return Fraction(str(number))


def user_limit(
    *,
    guarantee: int,
    maximum: int,
    usage: int,
    minimum_allocation: int,
    percent: float,
    factor: float,
    weight: float,
    summed_weights: float,
    active_usage: int | None = None,
) -> int:
    """YARN's limit for one user and one type: the all-users limit, or with `active_usage` the active one."""
    step = minimum_allocation

    def up(amount: int) -> int:
        return -(-amount // step) * step

    floor = max(guarantee, step)
    current = floor if up(usage) < floor else up(usage) + step
    unbounded = factor == -1 or guarantee == 0
    ceiling = maximum // step * step if unbounded else math.floor(floor * _as_typed(factor))
    shared = current if active_usage is None else step + active_usage
    even = math.ceil(shared / _as_typed(summed_weights or 1))
    least = -(-math.floor(current * _as_typed(percent)) // 100)
    return math.floor(up(min(ceiling, max(even, least))) * _as_typed(weight)) // step * step


def users_in(ledger: Ledger, leaf: str) -> list[str]:
    """Everyone who has an allocation or an ask in the leaf."""

    def collect() -> list[str]:
        running = (ledger.columns.rows[row].user for row in np.flatnonzero(ledger.under(leaf)).tolist())
        return sorted({*running, *(ask.user for ask in ledger.asks.values() if ask.queue == leaf)})

    return ledger.remember(("users", leaf), collect)


def owned_by(ledger: Ledger, user: str) -> Mask:
    owners, owner = ledger.columns.owners
    return np.array([name == user for name, _ in owners], np.bool_)[owner]


def user_usage(ledger: Ledger, leaf: str) -> dict[str, dict[str, int]]:
    """Each user's usage in the leaf."""
    columns, rows = ledger.columns, np.flatnonzero(ledger.under(leaf) & ledger.live)
    owners, owner = columns.owners
    parts: dict[str, list[dict[str, int]]] = {user: [] for user in users_in(ledger, leaf)}
    for kind in columns.types:
        sums = summed(owner[rows], columns.size(kind)[rows], len(owners)).tolist()
        for (user, _), amount in zip(owners, sums, strict=True):
            if amount:
                parts[user].append({kind: amount})
    for ask in ledger.started:
        if ask.queue == leaf:
            parts[ask.user].append(ask.resources)
    return {user: total(sizes) for user, sizes in parts.items()}


def share_of(ledger: Ledger, leaf: str, user: str) -> dict[str, int]:
    """Worked out once from the snapshot. A type that it leaves out is not divided between users.

    The formula divides the types that the leaf is guaranteed, or every type if it has no guarantee.
    """
    queue = ledger.tree[leaf]
    sharing = queue.user_sharing
    if sharing is None:
        return {}
    if sharing.user_limit is not None:
        return sharing.user_limit

    def by_formula() -> dict[str, int]:
        maximum, usage = effective_max(ledger, leaf), ledger_of(ledger.snapshot).usage[leaf]
        weights = sum(_as_typed(sharing.weights.get(name, 1)) for name in users_in(ledger, leaf))
        return {
            kind: user_limit(
                guarantee=queue.guaranteed.get(kind, 0),
                maximum=maximum.get(kind, 0),
                usage=usage.get(kind, 0),
                minimum_allocation=sharing.minimum_allocation.get(kind, 1),
                percent=sharing.minimum_percent,
                factor=sharing.factor,
                weight=sharing.weights.get(user, 1),
                summed_weights=float(weights),
            )
            for kind in queue.guaranteed or maximum
        }

    return ledger.remember(("share", leaf, user), by_formula)
