"""Every kind of bound on a site, against the cheapest of all its subsets."""

from itertools import combinations

import numpy as np
import pytest
from contended import contended
from small_cases import OBJECTIVES, small_case

from preemption_planner import Question, load
from preemption_planner.models.ledger import ledger_of
from preemption_planner.rules.cost import Tariff
from preemption_planner.rules.problem import problem_of
from preemption_planner.solver.clock import Clock
from preemption_planner.solver.cover import cover_of
from preemption_planner.solver.rations import Rations
from preemption_planner.solver.supply import Supply

FOREVER = Clock(float("inf"))


def keeps_floors(problem, units):
    burdens = [burden for unit in units for burden in problem.burdens(unit)]
    for floor in {burden.floor for burden in burdens if burden.binds}:
        lost = np.sum([burden.load for burden in burdens if burden.floor == floor], axis=0)
        if not any(amount <= slack for amount, (_, slack) in zip(lost, floor.slack, strict=True)):
            return False
    return True


def cheapest(cover):
    gives = dict(zip(cover.units.tolist(), cover.gives, strict=True))
    subsets = (units for size in range(1, len(gives) + 1) for units in combinations(gives, size))
    enough = (units for units in subsets if (sum(gives[unit] for unit in units) >= cover.need).all())
    return min((cover.key(u) for u in enough if keeps_floors(cover.supply.problem, u)), default=None)


def sites_of(raw, question, objective):
    ledger = ledger_of(load(raw))
    problem = problem_of(ledger, Question(**question))
    supply = Supply(problem, Tariff(ledger, objective, soft_budgets=problem.soft_budgets))
    for site in np.flatnonzero(supply.enough()).tolist():
        cover = cover_of(supply, site)
        if len(cover.need) and 0 < len(cover.units) <= 9:
            yield supply, site, cover


def bounds_on(supply, site, cover):
    yield "rough", tuple(supply.rough_bounds()[site].tolist())
    for rounds in (0, 10):
        if supply.problem.need[site].any():
            yield (
                "sharpened",
                tuple(supply.bounds(np.array([site]), rounds, supply.tariff.levels)[0].tolist()),
            )
        yield "cover", cover.bound(rounds, FOREVER)[0]
    yield "rations", Rations(cover).bound(FOREVER)[0]


def cases(about):
    for seed in range(150):
        if about == "contended":
            raw = contended(seed)
            yield seed, raw, {"ask": raw["asks"][0]["id"]}
        else:
            yield seed, *small_case(seed, about)


@pytest.mark.parametrize("about", ["ask", "node", "queue", "contended"])
def test_no_bound_exceeds_the_optimum(about):
    reached = set()
    for seed, raw, question in cases(about):
        for supply, site, cover in sites_of(raw, question, OBJECTIVES[seed % len(OBJECTIVES)]):
            if (best := cheapest(cover)) is None:
                continue
            assert supply.enough_within_floors()[site], seed
            for name, bound in bounds_on(supply, site, cover):
                assert bound is not None and bound <= best, (seed, name)
                reached |= {name} if bound == best else set()
    # Bounds of zero would pass too.
    assert {"cover", "rations"} <= reached
