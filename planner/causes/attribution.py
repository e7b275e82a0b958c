"""From a verdict against a heuristic to its cause."""

from preemption_planner.models.ledger import Ledger
from preemption_planner.models.plan import Cause, Fault, Plan, Verdict


def attribute(
    ledger: Ledger, verdict: Verdict, heuristic: Plan, optimal: Plan, faults: list[Fault]
) -> Cause | None:
    if verdict in ("agreed", "optimal", "unknown"):
        return None
    if faults:
        return Cause(name=f"breaks-{faults[0].rule}", message=faults[0].message)
    if verdict == "missed":
        return Cause(name="gave-up", message=heuristic.reason or "gave up although a legal plan exists")
    message = f"evicts {heuristic.cost.victims} where the best plan evicts {optimal.cost.victims}"
    return Cause(name="costlier-victims", message=message)
