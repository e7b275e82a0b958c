"""`max_applications`: how many more applications a queue, a user or a group may start."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.queue_tree import QueueTree
from preemption_planner.models.index.state import ClusterState, state_of
from preemption_planner.models.policy.limits import AppliedLimit, Submitter, limits_for, submitter_of
from preemption_planner.models.snapshot import Snapshot


class ApplicationLimit(NamedTuple):
    """A queue's own or, with `owner`, a user's or a group's under that queue."""

    queue: str
    most: int
    owner: AppliedLimit | None = None

    @property
    def title(self) -> str:
        return f"{self.owner.kind} {self.owner.holder} under {self.queue}" if self.owner else self.queue


@cached(65536)
def _binding(tree: QueueTree, who: Submitter) -> list[ApplicationLimit]:
    queues = (ApplicationLimit(queue.path, queue.max_applications) for queue in tree.chain(who.queue))
    owners = (
        ApplicationLimit(each.queue, each.limit.max_applications, each) for each in limits_for(tree, who)
    )
    return [limit for limit in (*queues, *owners) if limit.most]


@cached(1)
def _running(state: ClusterState) -> dict[str, Submitter]:
    table, present = state.table, np.flatnonzero(state.present)
    firsts = present[np.unique(table.apps[1][present], return_index=True)[1]].tolist()
    started = (ask for ask in state.asks.values() if ask.application_running or ask.id in state.assumed)
    return {pod.app: submitter_of(pod) for pod in (*started, *(table.rows[row] for row in firsts))}


@cached(1)
def _counts(state: ClusterState) -> Counter[ApplicationLimit]:
    return Counter(limit for who in _running(state).values() for limit in _binding(state.tree, who))


def slots_left(state: ClusterState, limit: ApplicationLimit) -> int:
    """Negative if more run than may."""
    idle = 0 if limit.owner else state.tree[limit.queue].idle_applications
    return limit.most - _counts(state)[limit] - idle


def limits_to_start(state: ClusterState, ask: Ask) -> list[ApplicationLimit]:
    """Those of which the ask's application would take a slot. None if it runs already."""
    if not state.tree.limits_applications or ask.app in _running(state):
        return []
    return _binding(state.tree, submitter_of(ask))


def limits_reached(state: ClusterState, ask: Ask) -> list[ApplicationLimit]:
    return [limit for limit in limits_to_start(state, ask) if slots_left(state, limit) < 1]


def is_held_back(state: ClusterState, ask: Ask) -> bool:
    return ask.over_application_limit or bool(limits_reached(state, ask))


def with_held_back_marked(snapshot: Snapshot) -> Snapshot:
    """With `over_application_limit` set on each ask whose application has no slot."""
    state = state_of(snapshot)
    if not any(limits_reached(state, ask) for ask in snapshot.asks):
        return snapshot
    return snapshot.replace(
        asks=[
            ask.model_copy(update={"over_application_limit": is_held_back(state, ask)})
            for ask in snapshot.asks
        ]
    )
