"""The two passes that make a plan for one node."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from preemption_planner.heuristics.yunikorn.candidates import Candidates
from preemption_planner.heuristics.yunikorn.guarantees import Scratch
from preemption_planner.models.amounts import lacking
from preemption_planner.models.entries import Allocation, Ask


class Refusal(NamedTuple):
    """A candidate that the ask's leaf could not absorb, and what remained of that leaf's guarantee."""

    candidate: Allocation
    remaining: dict[str, int]


class Score(NamedTuple):
    """Lower is better."""

    no_candidates: bool
    opt_out: bool
    originator: bool
    length: int


@dataclass
class NodePlan:
    """`victims` are a plan only if nothing is `missing`.

    `skipped` are the candidates whose leaf could not give. `too_large` ended the first pass.
    """

    node: int
    candidates: list[Allocation]
    missing: dict[str, int]
    victims: list[Allocation] = field(default_factory=list)
    skipped: list[Allocation] = field(default_factory=list)
    too_large: Refusal | None = None

    @property
    def score(self) -> Score:
        # YuniKorn looks at as many of the first candidates as there are victims, not at the victims.
        first = self.candidates[: len(self.victims)]
        flags = any(pod.opt_out for pod in first), any(pod.originator for pod in first)
        return Score(not self.candidates, *flags, len(self.victims))


def plan_node(candidates: Candidates, ask: Ask, node: int) -> NodePlan:
    ledger = candidates.ledger
    plan = NodePlan(node, candidates.on(node), lacking(ask.resources, ledger.free_on(node, ask.resources)))
    if plan.missing:
        _second_pass(plan, Scratch(ledger, ask), _first_pass(plan, Scratch(ledger, ask), ask))
    return plan


def _first_pass(plan: NodePlan, scratch: Scratch, ask: Ask) -> list[Allocation]:
    """The candidates that help on the node, and then those that do not."""
    missing, front, back = plan.missing, [], []
    for pod in plan.candidates:
        if not scratch.can_give(pod.queue):
            plan.skipped.append(pod)
            continue
        scratch.remove(pod.queue, pod.resources)
        # It is the victim's size that must fit the asking queue's guarantee here, not the ask's.
        if not scratch.can_absorb(pod.resources):
            plan.too_large = Refusal(pod, scratch.remaining(ask.queue))
            break
        if missing.keys().isdisjoint(pod.resources):
            scratch.add(pod.queue, pod.resources)
            back.append(pod)
        else:
            scratch.add(ask.queue, pod.resources)
            missing = lacking(missing, pod.resources)
            front.append(pod)
    return front + back


def _second_pass(plan: NodePlan, scratch: Scratch, pods: Sequence[Allocation]) -> None:
    for pod in pods:
        if not scratch.can_give(pod.queue):
            plan.skipped.append(pod)
            continue
        scratch.remove(pod.queue, pod.resources)
        plan.victims.append(pod)
        plan.missing = lacking(plan.missing, pod.resources)
        if not plan.missing:
            return
