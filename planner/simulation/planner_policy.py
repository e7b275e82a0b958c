"""The policy `planner`."""

import math
from dataclasses import dataclass

import numpy as np

from preemption_planner.checker.check import faults_in
from preemption_planner.heuristics.yunikorn.admission import fitting_node, missing_headroom
from preemption_planner.models.amounts import beyond, total
from preemption_planner.models.decision import Decision
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import claim_of
from preemption_planner.models.question import Question
from preemption_planner.planning.optimal import assert_legal, decision_for
from preemption_planner.rules.cost import PricedCost, work_done
from preemption_planner.rules.eligibility import problem_of
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.single.search import Search

PLANNER = "planner"


@dataclass(frozen=True)
class Planner:
    rate: float = 20
    victim: float = 300
    head: float = 0
    freed: bool = True
    benefit: float = 0
    grace: float = 0
    slack: float = 0
    batch: int = 1
    work: float = 1
    rollout: int = 0
    shares_answers = False
    needs_claim = True

    def choose(self, seen: ClusterState, question: Question) -> Decision:
        state = seen.without_terminating()
        ask = state.asks[question.ask]
        if self.freed and _room_is_coming(state, ask):
            return Decision("blocked")
        problem = problem_of(state, question)
        prices = self.victim + self.work * work_done(state, "cpu") / 1000
        if self.grace:
            prices = prices + self.grace * np.array([p.grace for p in state.table.rows])
        cost = PricedCost(state, prices, soft_budgets=problem.soft_budgets)
        search = Search(problem, cost, Deadline(math.inf)).run(patient=False)
        if search.best is None:
            return Decision("blocked")
        decision = decision_for(search, search.best)
        price = cost.figure("lost_work", problem.rows(search.best.units))
        gain = 1 + self.benefit * (_relief(state, ask) - 1)
        ready = ask.created + price / self.rate / gain - self.head
        if ready > state.now and decision.victims:
            return Decision("blocked", holds_until=state.now)
        assert_legal(faults_in(state, question, decision))
        return decision


def _relief(state, ask):
    claim = claim_of(state, ask.queue)
    if ask.required_node or not claim:
        return 1
    waiting = [
        a
        for a in state.asks.values()
        if state.tree.is_under(a.queue, claim.queue)
        and not claim.exceeded_by(a.resources)
        and not a.triggered_preemption
    ]
    used, n = dict(claim.used), 0
    for a in [
        *(
            a
            for a in state.asks.values()
            if a.triggered_preemption and state.tree.is_under(a.queue, claim.queue)
        ),
        ask,
        *(a for a in waiting if a.id != ask.id),
    ]:
        if not beyond(claim.limit, used, a.resources):
            used = total([used, a.resources])
            n += not a.triggered_preemption
        elif a is ask:
            return 1e-6
    return len(waiting) / max(n, 1)


def _room_is_coming(state, ask):
    leaving = np.flatnonzero(state.preempted).tolist()
    if not leaving:
        return False
    later = state.after(
        [state.table.rows[r].id for r in leaving],
        {a.id: a.reserved_node for a in state.asks.values() if a.triggered_preemption and a.reserved_node},
    )
    if ask.required_node:
        return later.has_room(ask.resources)[state.node_number[ask.required_node]]
    return not missing_headroom(later, ask) and fitting_node(later, ask) is not None


def planner_with(options):
    return Planner(**options)
