"""Causes that can be read off any heuristic's plan."""

from preemption_planner.causes.names import Plain
from preemption_planner.causes.needs import Need, needless, needs_of
from preemption_planner.causes.setback import Setback, pods_and_size
from preemption_planner.models.amounts import counted
from preemption_planner.models.overflow import node_excess, queue_excess
from preemption_planner.models.plan import Cause
from preemption_planner.rules.names import Rule


def plain_cause(setback: Setback) -> Cause:
    heuristic = setback.heuristic
    if setback.verdict == "missed":
        if len(setback.asks) > 1 and heuristic.placements:
            return Plain.STARTS_FEWER.because(setback.asks_placed())
        reason = f" ({heuristic.reason})" if heuristic.reason else ""
        return Plain.GAVE_UP.because(f"gave up{reason}, but {setback.best_plan()}")
    if setback.verdict == "short":
        fault = setback.fault(Rule.ROOM, Rule.QUEUE_MAX)
        left = fault.message if fault else "no ask can start"
        return Plain.TOO_FEW_VICTIMS.because(
            f"stopped after {counted(len(setback.victims), 'victim')}; {left}"
        )
    if setback.faults:
        return Plain.BREAKS_A_RULE.because(
            f"breaks the rule {setback.faults[0].rule}: {setback.faults[0].message}"
        )
    return _costlier(setback)


def _needs(setback: Setback) -> list[Need] | None:
    """None where they cannot be stated apart: for many asks, and under a user's share."""
    ledger, question = setback.ledger, setback.heuristic.question
    if question.node is not None:
        return [Need(question.node, True, node_excess(ledger, ledger.node_number[question.node]))]
    if question.queue is not None:
        return [Need(question.queue, False, queue_excess(ledger, question.queue))]
    if len(setback.asks) != 1 or ledger.tree[setback.asks[0].queue].user_sharing:
        return None
    node = setback.heuristic.placements.get(setback.asks[0].id)
    return None if node is None else needs_of(ledger, setback.asks[0], node)


def _costlier(setback: Setback) -> Cause:
    needs, difference = _needs(setback), setback.difference()
    spare = [] if needs is None else [pod for pod in needless(needs, setback.victims) if not pod.gang]
    if spare:
        return Plain.NEEDLESS_VICTIM.because(
            f"{difference}; the rest would do without {pods_and_size(spare[:1])}"
        )
    nodes, best_nodes = set(setback.heuristic.placements.values()), set(setback.optimal.placements.values())
    if len(nodes) == len(best_nodes) == 1 and nodes != best_nodes:
        return Plain.COSTLIER_NODE.because(
            f"uses {nodes.pop()}, not {best_nodes.pop()}; {setback.alternative()}"
        )
    return Plain.COSTLIER_VICTIMS.because(setback.alternative())
