"""From a verdict against a heuristic to its cause."""

from preemption_planner.comparison.causes.lost_comparison import LostComparison
from preemption_planner.comparison.causes.plain import plain_cause
from preemption_planner.comparison.causes.yarn import yarn_cause
from preemption_planner.comparison.causes.yunikorn.dispatch import yunikorn_cause
from preemption_planner.models.plan import Cause


def attribute(loss: LostComparison) -> Cause:
    """The steps in the trace say whose algorithm it was. In a message, "it" is the heuristic."""
    return yarn_cause(loss) or yunikorn_cause(loss) or plain_cause(loss)
