"""The two passes that make a plan for one node."""

from collections.abc import Sequence

from preemption_planner.heuristics.yunikorn.queue_preemption.candidates import Candidates
from preemption_planner.heuristics.yunikorn.queue_preemption.guarantees import TrialUsage
from preemption_planner.heuristics.yunikorn.trace import NodePlan, Refusal
from preemption_planner.models.amounts import lacking
from preemption_planner.models.entries import Allocation, Ask


def plan_node(candidates: Candidates, ask: Ask, node: int) -> NodePlan:
    state = candidates.state
    plan = NodePlan(node, candidates.on(node), lacking(ask.resources, state.free_on(node, ask.resources)))
    if plan.missing:
        _second_pass(plan, candidates.trial(ask), _first_pass(plan, candidates.trial(ask), ask))
    return plan


def _first_pass(plan: NodePlan, trial: TrialUsage, ask: Ask) -> list[Allocation]:
    """The candidates that help on the node, and then those that do not."""
    missing, front, back = plan.missing, [], []
    for pod in plan.candidates:
        if not trial.can_give(pod.queue):
            plan.skipped.append(pod)
            continue
        trial.remove(pod.queue, pod.resources)
        # It is the victim's size that must fit the asking queue's guarantee here, not the ask's.
        if not trial.can_absorb(pod.resources):
            plan.too_large = Refusal(pod, trial.remaining(ask.queue))
            break
        if missing.keys().isdisjoint(pod.resources):
            trial.add(pod.queue, pod.resources)
            back.append(pod)
        else:
            trial.add(ask.queue, pod.resources)
            missing = lacking(missing, pod.resources)
            front.append(pod)
    return front + back


def _second_pass(plan: NodePlan, trial: TrialUsage, pods: Sequence[Allocation]) -> None:
    for pod in pods:
        if not trial.can_give(pod.queue):
            plan.skipped.append(pod)
            continue
        trial.remove(pod.queue, pod.resources)
        plan.victims.append(pod)
        plan.missing = lacking(plan.missing, pod.resources)
        if not plan.missing:
            return
