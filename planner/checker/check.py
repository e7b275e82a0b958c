"""Every rule that a decision breaks."""

from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.checker.registry import CHECKS, fault
from preemption_planner.checker.rights import rights_faults
from preemption_planner.models.decision import Decision
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.plan import Fault
from preemption_planner.models.question import Question


def faults_in(state: ClusterState, question: Question, decision: Decision) -> list[Fault]:
    """Empty if the decision is legal. Giving up is always legal."""
    if decision.status in ("blocked", "unknown") and not (decision.victims or decision.placements):
        return []
    plan = CheckedPlan(state, question, decision)
    faults = [fault(name, message) for name, check in CHECKS.items() for message in check.faults(plan)]
    if plan.victims and question.node is None and question.queue is None:
        faults += rights_faults(plan)
    return list(dict.fromkeys(faults))
