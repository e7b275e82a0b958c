"""Choosing which asks share which node, and the lower bound that comes with it.

Give each shape a price. Then every node can pick its most profitable pattern alone, and what the asks
are worth less the nodes' profits is a lower bound on any plan. That holds for any prices, so the
linear solver that looks for good ones is no part of the proof.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from ortools.linear_solver import pywraplp
from ortools.sat.python import cp_model

from preemption_planner.models.amounts import beyond, total
from preemption_planner.models.columns import Floats
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.rules.cost import FRACTIONAL
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import Problem, lacking_on
from preemption_planner.rules.standing import Demand, Standing
from preemption_planner.solver.bounds import MARGIN
from preemption_planner.solver.clock import Clock
from preemption_planner.solver.lexicographic import Term, minimise, weighted
from preemption_planner.together.brief import Brief, Draft
from preemption_planner.together.in_turn import play, take_victims
from preemption_planner.together.patterns import Patterns

PRICE_ROUNDS = 200
MOST_COLUMNS = 2500
MASTER_WORK = 2.0
REPAIRS = 4


class Packing:
    def __init__(self, brief: Brief, asks: Sequence[Ask], level: str, clock: Clock) -> None:
        self.brief, self.patterns = brief, Patterns(brief, asks, level, clock)
        self.wanted = np.array([len(shape.asks) for shape in self.patterns.shapes])
        cost = self.patterns.cost
        self.dearest = float(cost[np.isfinite(cost)].max(initial=0)) or 1.0
        self.prices = self._find_prices(clock)

    def _profits(self, prices: Floats, cost: Floats) -> tuple[Floats, Floats]:
        """By node and total, the profit of the best pattern; and that pattern's counts, by total."""
        patterns = self.patterns
        worth = patterns.counts @ prices
        best = np.zeros(len(patterns.totals), np.int64)
        order = np.argsort(worth, kind="stable")
        best[patterns.total_of[order]] = order
        return worth[best] - cost, patterns.counts[best].astype(np.float64)

    def _find_prices(self, clock: Clock) -> Floats:
        """Cutting planes: each round adds what the nodes would pick at the last prices."""
        solver = pywraplp.Solver.CreateSolver("GLOP")
        variables = [solver.NumVar(0, 4, "") for _ in self.wanted]
        profit = solver.NumVar(0, solver.infinity(), "")
        solver.Maximize(sum(int(n) * price for n, price in zip(self.wanted, variables, strict=True)) - profit)
        best, prices = (0.0, np.zeros(len(self.wanted))), np.full(len(self.wanted), 0.1)
        cost = self.patterns.cost / self.dearest
        for _ in range(PRICE_ROUNDS if cost.size else 0):
            profits, counts = self._profits(prices, cost)
            picks = profits.argmax(axis=1)
            nodes = np.flatnonzero(profits[np.arange(len(picks)), picks] > 0)
            placed, paid = counts[picks[nodes]].sum(axis=0), cost[nodes, picks[nodes]].sum()
            best = max(
                best, (float((self.wanted - placed) @ prices + paid), prices), key=lambda pair: pair[0]
            )
            solver.Add(
                profit >= sum(float(n) * price for n, price in zip(placed, variables, strict=True)) - paid
            )
            if (
                solver.Solve() != solver.OPTIMAL
                or clock.expired
                or solver.Objective().Value() - best[0] < 1e-5
            ):
                break
            prices = np.array([max(0.0, price.solution_value()) for price in variables])
        return best[1] * self.dearest

    def bound(self, draft: Draft) -> float:
        """For plans that start as many asks of each priority as `draft`, from those that were priced."""
        if not self.patterns.complete or not self.patterns.totals:
            return 0
        by_rank: dict[int, list[float]] = {}
        for shape, price in zip(self.patterns.shapes, self.prices.tolist(), strict=True):
            for ask in shape.asks:
                by_rank.setdefault(self.brief.kind_of[ask.id].rank, []).append(price)
        started = [self.brief.kind_of[key].rank for key in draft.placements]
        worth = sum(sum(sorted(prices)[: started.count(rank)]) for rank, prices in by_rank.items())
        profits = np.maximum(self._profits(self.prices, self.patterns.cost)[0].max(axis=1), 0)
        least = max(0.0, worth * (1 - MARGIN) - float(profits.sum()) * (1 + MARGIN))
        return least if self.patterns.level in FRACTIONAL else float(np.ceil(least))

    def draft(self, clock: Clock) -> Draft:
        """A legal draft along the cheapest packing. Nodes that prove dearer than their bound are re-priced."""
        brief, cost, best = self.brief, self.patterns.cost.copy(), Draft()
        for _ in range(REPAIRS if cost.size else 0):
            chosen, estimated = self._choose(cost, clock.part(0.6)), cost.copy()
            turns = [partial(self._turn, node, number, asks, cost, clock) for node, number, asks in chosen]
            best = brief.best(best, play(brief, Draft(), turns, clock))
            if clock.expired or (cost == estimated).all():
                break
        return best

    def _choose(self, cost: Floats, clock: Clock) -> list[tuple[int, int, list[Ask]]]:
        """A total and its asks for some nodes, from the pairs that the prices favour."""
        patterns, model = self.patterns, cp_model.CpModel()
        profits = self._profits(self.prices, cost)[0]
        regret = np.maximum(profits.max(axis=1, keepdims=True), 0) - profits
        # Each total keeps a few nodes, so that whatever is left over at the end still has a home.
        place = np.argsort(np.argsort(regret, axis=0, kind="stable"), axis=0)
        order = np.where(place < 3, place * 1e-12 - 1, regret + place * (self.dearest * 1e-5))
        order[(place >= self.wanted.sum()) | np.isinf(cost)] = np.inf
        cells = np.argsort(order, axis=None, kind="stable")[
            : min(MOST_COLUMNS, int(np.isfinite(order).sum()))
        ]
        picks = {divmod(cell, cost.shape[1]): model.new_bool_var("") for cell in sorted(cells.tolist())}
        on_node: dict[int, list[cp_model.IntVar]] = {}
        of_total: dict[int, list[cp_model.IntVar]] = {}
        for (node, number), pick in picks.items():
            on_node.setdefault(node, []).append(pick)
            of_total.setdefault(number, []).append(pick)
        for rivals in on_node.values():
            model.add_at_most_one(rivals)
        uses = {
            pattern: Term(model.new_int_var(0, len(of_total[number]), ""), len(of_total[number]))
            for pattern, number in enumerate(patterns.total_of.tolist())
            if number in of_total
        }
        for number, own in of_total.items():
            model.add(
                sum(own) == sum(uses[p].var for p in np.flatnonzero(patterns.total_of == number).tolist())
            )
        left = [Term(model.new_int_var(0, n, ""), n) for n in self.wanted.tolist()]
        for shape, (term, wanted) in enumerate(zip(left, self.wanted.tolist(), strict=True)):
            placed = weighted(list(uses.values()), patterns.counts[list(uses), shape].tolist())
            model.add(placed.expr + term.var == wanted)
        step = self.dearest / 1000 if patterns.level in FRACTIONAL else 1
        prices = [round(cost[cell] / step) for cell in picks] + [round(4 * self.dearest / step)] * len(left)
        paid = weighted([*(Term(pick, 1) for pick in picks.values()), *left], prices)
        solved = minimise(model, [paid], clock, work=MASTER_WORK, thorough=True)
        nodes = {
            number: [n for (n, t), pick in picks.items() if t == number and solved[pick]]
            for number in of_total
        }
        waiting = [iter(shape.asks) for shape in patterns.shapes]
        return [
            (
                nodes[number := int(patterns.total_of[pattern])].pop(),
                number,
                [next(waiting[s]) for s, n in enumerate(patterns.counts[pattern].tolist()) for _ in range(n)],
            )
            for pattern, term in uses.items()
            for _ in range(solved[term.var])
        ]

    def _turn(
        self,
        node: int,
        number: int,
        asks: list[Ask],
        cost: Floats,
        clock: Clock,
        ledger: Ledger,
        so_far: Draft,
    ) -> Draft | None:
        brief = self.brief
        step = take_victims(
            brief, _sharing_a_node(brief, ledger, asks, node), asks, so_far, clock, exact=True, ties=False
        )
        paid = np.inf if step is None else float(brief.tariff.figure(self.patterns.level, step.rows))
        if step and not self.patterns.pool[list(step.rows)].all():
            paid += self.dearest
        cost[node, number] = max(cost[node, number], paid)
        return step


def _sharing_a_node(brief: Brief, ledger: Ledger, asks: Sequence[Ask], node: int) -> Problem:
    """Several asks as one problem, whose victims any of them could take. The checker has the last word."""
    size, nodes = total(ask.resources for ask in asks), np.array([node])
    takeable = np.logical_and.reduce([kind.takeable for kind in {brief.kind_of[ask.id] for ask in asks}])
    demands = []
    for path in sorted({queue.path for ask in asks for queue in ledger.tree.chain(ask.queue) if queue.max}):
        below = total(ask.resources for ask in asks if ledger.tree.is_under(ask.queue, path))
        over = beyond(ledger.tree[path].max, ledger.held[path], below)
        demands += [Demand(Rule.QUEUE_MAX, path, kind, amount) for kind, amount in over.items()]
    floors = Standing(ledger, asks[0], brief.waived).floors
    return Problem(
        ledger, nodes, list(size), lacking_on(ledger, nodes, size), {Rule.PURPOSE: takeable}, demands, floors
    )
