"""In a leaf with `user_sharing`, users stay within their shares and may evict one another."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.shares import in_shared_leaf, sharing_of, under_share, user_usage
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Quota, Subject, pods_under
from preemption_planner.rules.floors import Floor, floor_of
from preemption_planner.rules.phrases import first_three, slack_of, would_hold
from preemption_planner.rules.problem import Problem


class UserShareRule(SolverRule):
    victim_fields = ("queue", "resources", "user", "app", "priority", "originator")

    def ask_key(self, state: ClusterState, ask: Ask) -> Hashable:
        return (ask.queue, ask.resources, ask.priority, ask.user, ask.app) if sharing_of(state, ask) else None

    def quotas(self, state: ClusterState, ask: Ask) -> Iterator[Quota]:
        def covers(other: Ask) -> bool:
            return (other.queue, other.user) == (ask.queue, ask.user) and not other.required_node

        if sharing_of(state, ask):
            room = under_share(state, ask.queue, ask.user)
            yield Quota(Rule.USER_SHARE, (ask.queue, ask.user), room, covers, admits_one=not room.used)

    def floors(self, state: ClusterState, subject: Subject) -> Iterable[Floor]:
        if not (isinstance(subject, Ask) and sharing_of(state, subject)):
            return ()
        return _floors(state, subject)

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        if not (isinstance(subject, Ask) and sharing_of(state, subject)):
            return None
        (owners, owner), (apps, app) = state.table.owners, state.table.apps
        above = {floor.user for floor in self.floors(state, subject) if floor.slack}
        exposed = np.array([user in above for user, _ in owners], np.bool_)[owner] | _outranked(
            state, subject
        )
        spared: Mask = state.table.originator | (app == apps.get(subject.app, -1))
        return ~state.under(subject.queue) | (in_shared_leaf(state, subject) & exposed & ~spared)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        if any(demand.rule is Rule.USER_SHARE for demand in problem.demands):
            ask = problem.ask
            over = would_hold(under_share(problem.state, ask.queue, ask.user), ask.resources, "shared")
            return f"user {ask.user or '(unnamed)'} would use {over} in {ask.queue}"
        if not in_shared_leaf(problem.state, problem.ask).any():
            return f"preemption inside {problem.ask.queue} is off"
        return first_three(conflicting, _describe) or (
            "in its own queue it may only take from users above their share, or lower-priority applications"
        )


@cached(256, key=lambda state, ask: (state, (ask.queue, ask.user, ask.priority, *ask.resources)))
def _floors(state: ClusterState, ask: Ask) -> list[Floor]:
    others = (
        under_share(state, ask.queue, user) for user in user_usage(state, ask.queue) if user != ask.user
    )
    return [floor_of(Rule.USER_SHARE, room, ask.resources, _outranked(state, ask)) for room in others]


@cached(64, key=lambda state, ask: (state.table, (state.tree, ask.queue, ask.user, ask.priority)))
def _outranked(state: ClusterState, ask: Ask) -> Mask:
    """The pods of its shared leaf that the ask may take for their lower priority, whatever the shares."""
    sharing = sharing_of(state, ask)
    user = ask.user if sharing and sharing.order == "userlimit_first" else None
    return pods_under(state, ask.queue, user) & (state.table.priority < ask.priority)


def _describe(floor: Floor) -> str:
    return f"user {floor.name} may lose only {slack_of(floor) or 'nothing'} before reaching their share"


RULE = UserShareRule()
