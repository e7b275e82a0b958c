"""Everything that `preemption_planner` exports."""

from preemption_planner.api import check, compare, compare_each, explain, plan, plan_each
from preemption_planner.datasets.generating import generate
from preemption_planner.minimizing.search import minimize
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
from preemption_planner.reporting.api import report
from preemption_planner.reporting.results import Report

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
    "Report",
    "ServerError",
    "Snapshot",
    "Victim",
    "anonymize",
    "check",
    "compare",
    "compare_each",
    "evictions",
    "explain",
    "generate",
    "load",
    "minimize",
    "plan",
    "plan_each",
    "report",
    "rewind",
    "what_if",
]
