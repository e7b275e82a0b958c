"""From a verdict against a heuristic to its cause."""

from preemption_planner.causes.plain import plain_cause
from preemption_planner.causes.setback import Setback
from preemption_planner.causes.yarn import yarn_cause
from preemption_planner.causes.yunikorn.dispatch import yunikorn_cause
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.plan import Cause, Fault, Plan, Verdict


def attribute(
    ledger: Ledger, verdict: Verdict, heuristic: Plan, optimal: Plan, faults: list[Fault]
) -> Cause | None:
    """None if the heuristic did not lose. In a message, "it" is the heuristic."""
    if verdict in ("agreed", "optimal", "unknown"):
        return None
    setback = Setback(ledger, verdict, heuristic, optimal, faults)
    if heuristic.planner == "yarn":
        return yarn_cause(setback)
    if heuristic.planner in ("yunikorn", "yunikorn-3501"):
        return yunikorn_cause(setback) or plain_cause(setback)
    return plain_cause(setback)
