"""Users and groups stay within their limits, before any eviction."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.limits import applied_limits, exceeded
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Quota
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import would_hold
from preemption_planner.rules.problem import Problem


class UserLimitRule(SolverRule):
    def ask_key(self, state: ClusterState, ask: Ask) -> Hashable:
        is_limited = any(queue.limits for queue in state.tree.chain(ask.queue))
        return (ask.queue, ask.resources, ask.user, ask.groups) if is_limited else None

    def blocks(self, state: ClusterState, ask: Ask) -> bool:
        return bool(exceeded(state, ask))

    def quotas(self, state: ClusterState, ask: Ask) -> Iterator[Quota]:
        for limit in applied_limits(state, ask):
            covers = partial(limit.covers, state)
            yield Quota(Rule.USER_LIMIT, limit, limit.headroom(state), covers, freed_by_victims=False)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        state, ask = problem.state, problem.ask
        return "; ".join(
            f"{limit.kind} {limit.holder or '(unnamed)'} would hold "
            f"{would_hold(limit.headroom(state), ask.resources, 'allowed')} under {limit.queue}"
            for limit in exceeded(state, ask)
        )


RULE = UserLimitRule()
