"""What all the rules together allow, and the problem that follows for one question."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from preemption_planner.models.entries import Ask, Queue
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.overcommit import node_excess, queue_excess
from preemption_planner.models.policy.placement.conditions import Condition
from preemption_planner.models.policy.placement.filters import conditions_of
from preemption_planner.models.question import Question
from preemption_planner.models.rule_names import NONE_WAIVED, Rule, Waived
from preemption_planner.rules.constraints import Demand, Quota, Subject
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import NO_NODE, Problem, allowed_nodes, lacking_on
from preemption_planner.rules.registry import RULES


class Eligibility:
    """Whom the rules let a subject evict."""

    def __init__(self, state: ClusterState, subject: Subject, waived: Waived = NONE_WAIVED) -> None:
        self.state, self.subject, self.waived = state, subject, waived
        self.rules = {name: rule for name, rule in RULES.items() if name not in waived} if waived else RULES

    def victim_filters(self) -> dict[Rule, Mask]:
        masks = ((name, rule.victims(self.state, self.subject)) for name, rule in self.rules.items())
        return {name: mask for name, mask in masks if mask is not None}

    @cached_property
    def floors(self) -> list[Floor]:
        return [floor for rule in self.rules.values() for floor in rule.floors(self.state, self.subject)]


class AskEligibility(Eligibility):
    """Whether and where the rules let one ask run, and whom they let it evict."""

    def __init__(self, state: ClusterState, ask: Ask, waived: Waived = NONE_WAIVED) -> None:
        super().__init__(state, ask, waived)
        self.ask = ask

    @cached_property
    def blocked_by(self) -> list[Rule]:
        return [name for name, rule in self.rules.items() if rule.blocks(self.state, self.ask)]

    @cached_property
    def preemption_denied_by(self) -> list[Rule]:
        return [name for name, rule in self.rules.items() if rule.denies_preemption(self.state, self.ask)]

    @cached_property
    def quotas(self) -> list[Quota]:
        return [quota for rule in self.rules.values() for quota in rule.quotas(self.state, self.ask)]

    @cached_property
    def conditions(self) -> list[Condition]:
        return [each for each in conditions_of(self.state, self.ask) if each.rule not in self.waived]

    @cached_property
    def demands(self) -> list[Demand]:
        """What victims must free for this ask alone."""
        return [
            Demand(quota.rule, quota.room.queue, kind, amount, quota.room.user)
            for quota in self.quotas
            if quota.freed_by_victims and not quota.admits_one
            for kind, amount in quota.room.exceeded_by(self.ask.resources).items()
        ]

    @cached_property
    def node_filters(self) -> dict[Rule, Mask]:
        rules = {} if self.ask.required_node else self.rules
        masks = ((name, rule.nodes(self.state, self.ask)) for name, rule in rules.items())
        return {name: mask for name, mask in masks if mask is not None}

    def nodes(self, ignoring: Rule | None = None) -> Mask:
        filters = (mask for name, mask in self.node_filters.items() if name is not ignoring)
        reachable = (condition.allowed for condition in self.conditions)
        return allowed_nodes(self.state, self.ask, [*filters, *reachable]) & (not self.blocked_by)

    def problem(self) -> Problem:
        nodes, size = np.flatnonzero(self.nodes()), self.ask.resources
        return Problem(
            self.state,
            self.ask,
            nodes,
            list(size),
            lacking_on(self.state, nodes, size) * (Rule.ROOM not in self.waived),
            {} if self.preemption_denied_by or not (len(nodes) or self.conditions) else self.victim_filters(),
            self.demands,
            self.floors,
            self.waived,
            conditions=self.conditions,
            node_filters=self.node_filters,
            blocked_by=self.blocked_by,
            preemption_denied_by=self.preemption_denied_by,
        )


def problem_of(
    state: ClusterState, question: Question, waived: Waived = NONE_WAIVED, spared: Sequence[int] = ()
) -> Problem:
    if question.node is not None:
        problem = _shrunken_node(state, state.node_number[question.node], waived)
    elif question.queue is not None:
        problem = _overfull_queue(state, state.tree[question.queue], waived)
    else:
        problem = AskEligibility(state, state.asks[question.ask or ""], waived).problem()
    problem.spared = spared
    return problem


def _shrunken_node(state: ClusterState, number: int, waived: Waived) -> Problem:
    node, excess = state.nodes[number], node_excess(state, number)
    rules, need = Eligibility(state, node, waived), np.array([list(excess.values())], np.int64)
    need *= Rule.ROOM not in waived
    return Problem(
        state, node, np.array([number]), list(excess), need, rules.victim_filters(), (), rules.floors, waived
    )


def _overfull_queue(state: ClusterState, queue: Queue, waived: Waived) -> Problem:
    rules, excess = (
        Eligibility(state, queue, waived),
        {} if Rule.QUEUE_MAX in waived else queue_excess(state, queue.path),
    )
    filters = {Rule.PURPOSE: state.under(queue.path)} | rules.victim_filters()
    demands = [Demand(Rule.QUEUE_MAX, queue.path, kind, amount) for kind, amount in excess.items()]
    return Problem(
        state,
        queue,
        np.array([NO_NODE]),
        (),
        np.zeros((1, 0), np.int64),
        filters,
        demands,
        rules.floors,
        waived,
    )
