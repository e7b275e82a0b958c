"""What a question is about, and the limits on what its asks may add."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeGuard

from preemption_planner.models.entries import Ask, Node, Queue
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import Headroom
from preemption_planner.models.policy.shares import owned_by
from preemption_planner.models.rule_names import Rule

# A pending pod, a node that has shrunk, or a queue above its `max`.
Subject = Ask | Node | Queue


def is_ordinary(subject: Subject) -> TypeGuard[Ask]:
    """Whether it is an ask that does not require a node."""
    return isinstance(subject, Ask) and not subject.required_node


def has_soft_budgets(subject: Subject) -> bool:
    """Whether victims beyond a disruption budget are a cost, and not forbidden."""
    return not (is_ordinary(subject) or isinstance(subject, Queue))


def pods_under(state: ClusterState, queue: str, user: str | None) -> Mask:
    return state.under(queue) if user is None else state.under(queue) & owned_by(state, user)


@dataclass(frozen=True)
class Quota:
    """Headroom that all the placed asks that it `covers` must fit in. Equal quotas have one `holder`.

    With `freed_by_victims`, victims under its queue add to it. With `admits_one`, it binds only from
    the second ask.
    """

    rule: Rule
    holder: Hashable
    room: Headroom = field(compare=False)
    covers: Callable[[Ask], bool] = field(compare=False)
    freed_by_victims: bool = True
    admits_one: bool = False


@dataclass(frozen=True)
class Demand:
    """An amount that victims must free under a queue, on any node. With `user`, only that user's count."""

    rule: Rule
    queue: str
    kind: str
    amount: int
    user: str | None = None

    def scope(self, state: ClusterState) -> Mask:
        return pods_under(state, self.queue, self.user)
