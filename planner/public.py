"""Everything that `preemption_planner` exports."""

from preemption_planner.api import check, compare, compare_each, explain, plan, plan_each
from preemption_planner.models.anonymize import anonymize
from preemption_planner.models.errors import InputError, PlannerError, ServerError
from preemption_planner.models.evictions import evictions
from preemption_planner.models.explanation import Explanation, Reason, Remedy
from preemption_planner.models.plan import Cancellation, Comparison, Cost, Fault, Plan, Victim
from preemption_planner.models.question import Question
from preemption_planner.models.readers.loading import load
from preemption_planner.models.rewind import rewind
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.proposals.changes import Change, what_if

__all__ = [
    "Cancellation",
    "Change",
    "Comparison",
    "Cost",
    "Explanation",
    "Fault",
    "InputError",
    "Plan",
    "PlannerError",
    "Question",
    "Reason",
    "Remedy",
    "ServerError",
    "Snapshot",
    "Victim",
    "anonymize",
    "check",
    "compare",
    "compare_each",
    "evictions",
    "explain",
    "load",
    "plan",
    "plan_each",
    "rewind",
    "what_if",
]
