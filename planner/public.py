"""Everything that `preemption_planner` exports."""

from preemption_planner.api import check, compare, compare_each, plan, plan_each
from preemption_planner.models.errors import InputError, PlannerError, ServerError
from preemption_planner.models.plan import Cancellation, Comparison, Cost, Fault, Plan, Victim
from preemption_planner.models.question import Question
from preemption_planner.models.readers.loading import load
from preemption_planner.models.snapshot import Snapshot

__all__ = [
    "Cancellation",
    "Comparison",
    "Cost",
    "Fault",
    "InputError",
    "Plan",
    "PlannerError",
    "Question",
    "ServerError",
    "Snapshot",
    "Victim",
    "check",
    "compare",
    "compare_each",
    "load",
    "plan",
    "plan_each",
]
