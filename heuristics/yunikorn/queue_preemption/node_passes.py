"""The two passes that make a plan for one node."""

from collections.abc import Iterator, Sequence

from preemption_planner.heuristics.yunikorn.queue_preemption.candidates import Candidates
from preemption_planner.heuristics.yunikorn.queue_preemption.guarantees import TrialUsage
from preemption_planner.heuristics.yunikorn.trace import NodePlan, Refusal
from preemption_planner.models.amounts import lacking
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.placement.conditions import Condition
from preemption_planner.models.policy.placement.filters import conditions_of


def plan_node(candidates: Candidates, ask: Ask, node: int) -> NodePlan:
    state = candidates.state
    plan = NodePlan(node, candidates.on(node), lacking(ask.resources, state.free_on(node, ask.resources)))
    if plan.missing:
        pods = _second_pass(plan, candidates.trial(ask), _first_pass(plan, candidates.trial(ask), ask))
        _take(plan, pods, state, conditions_of(state, ask))
    return plan


def _take(
    plan: NodePlan, pods: Iterator[Allocation], state: ClusterState, conditions: Sequence[Condition]
) -> None:
    """As many as make room, and then one by one until the filters that the shim runs again pass."""
    while plan.missing and (pod := next(pods, None)):
        plan.victims.append(pod)
        plan.missing = lacking(plan.missing, pod.resources)
    plan.for_room = len(plan.victims)
    recomputed = [each for each in conditions if each.is_recomputed and not plan.missing]
    while recomputed:
        gone = [state.table.row_of[victim.id] for victim in plan.victims]
        plan.unmet = next((each for each in recomputed if not each.holds(gone)[plan.node]), None)
        if not (plan.unmet and (pod := next(pods, None))):
            return
        plan.victims.append(pod)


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


def _second_pass(plan: NodePlan, trial: TrialUsage, pods: Sequence[Allocation]) -> Iterator[Allocation]:
    for pod in pods:
        if trial.can_give(pod.queue):
            trial.remove(pod.queue, pod.resources)
            yield pod
        else:
            plan.skipped.append(pod)
