"""An ask waits while its application is beyond `maxapplications`."""

from collections import Counter
from collections.abc import Hashable, Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.application_limits import is_held_back, limits_reached, limits_to_start
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem


class ApplicationLimitRule(SolverRule):
    def ask_key(self, state: ClusterState, ask: Ask) -> Hashable:
        return ask.over_application_limit, *limits_to_start(state, ask)

    def joint_key(self, state: ClusterState, ask: Ask) -> Hashable:
        """Asks of one application share its slot. Those that are alone in theirs are alike."""
        return ask.app if limits_to_start(state, ask) and _pending(state)[ask.app] > 1 else None

    def blocks(self, state: ClusterState, ask: Ask) -> bool:
        return is_held_back(state, ask)

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        full = [f"{each.title} ({each.most:,})" for each in limits_reached(problem.state, problem.ask)]
        holder = full[0] if full else "the queue or the user"
        return f"its application may not start yet: {holder} is at maxapplications"


@cached(1)
def _pending(state: ClusterState) -> Counter[str]:
    return Counter(ask.app for ask in state.asks.values())


RULE = ApplicationLimitRule()
