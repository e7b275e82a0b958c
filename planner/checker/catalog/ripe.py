"""An ask preempts only when it is ripe, and so is all of its gang."""

from collections.abc import Hashable

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.policy.scope import is_ripe


class RipeCheck(Check):
    def denial(self, plan: CheckedPlan, ask: Ask) -> str | None:
        ready = _is_ready(plan, ask) and ask.gang_key not in _unripe_gangs(plan)
        return None if ready else f"{ask.title} may not preempt now"


def _is_ready(plan: CheckedPlan, ask: Ask) -> bool:
    return not ask.triggered_preemption if ask.required_node else is_ripe(plan.state, ask)


@cached(1)
def _unripe_gangs(plan: CheckedPlan) -> set[Hashable]:
    return {ask.gang_key for ask in plan.asks if ask.gang and not _is_ready(plan, ask)}


CHECK = RipeCheck()
