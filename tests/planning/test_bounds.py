"""Plans that time cuts short, and the methods for large clusters, against the brute force."""

from itertools import count
from types import SimpleNamespace

import pytest
from judged import Judged

from preemption_planner.solver import clock
from preemption_planner.together import drafting, search

OWN_FIGURE = {"lost-work": "lost_work", "priority": "top_priority", "apps": "apps", "resources": "resources"}
TICK = 1000


@pytest.fixture(autouse=True)
def ticking(monkeypatch):
    """Time passes only when the clock is read, so a limit cuts at the same place on every machine."""
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=count(step=TICK).__next__))


def treat_as_large(monkeypatch):
    monkeypatch.setattr(search, "SMALL", -1)
    monkeypatch.setattr(search, "LARGE", -1)
    monkeypatch.setattr(drafting, "FEWEST_PACKED", 1)


def as_key(bound, objective):
    own = getattr(bound, OWN_FIGURE[objective]) if objective in OWN_FIGURE else 0
    flags = bound.over_budget, bound.opt_out, bound.originators, bound.won_by_preemption
    return *flags, float("-inf") if own is None else own, bound.victims


def assert_honest(case, ticks):
    found = case.plan(time_limit=ticks * TICK)
    placed, victims = case.placed(found), case.victims(found)
    if case.relief:
        best_placed, best_victims = {}, case.relief.best(case.objective, case.spare)
        if case.relief.over(best_victims):
            assert found.status == ("blocked" if found.proven else "unknown")
            return found
        assert found.status == "unknown" or case.best_use(victims)
    else:
        best_placed, best_victims = case.placing.best(case.objective, case.spare)[0]
        assert case.placing.objection(placed, victims) is None
    ours, best = case.standing(placed, victims), case.standing(best_placed, best_victims)
    if found.proven:
        assert ours == best and found.bound is None and found.status != "unknown"
        return found
    assert found.status != "blocked" and any("time limit" in warning for warning in found.warnings)
    if found.most_placeable is not None:
        assert found.most_placeable >= max(len(best_placed), len(placed))
    # With many asks, the bound is on plans that start as many as this one.
    if case.relief or (best_placed and (ours[0] == best[0] or found.most_placeable is None)):
        least = tuple(map(float, best[1]))
        assert as_key(found.bound, case.objective) <= least
    return found


@pytest.mark.parametrize("about", ["ask", "node", "queue", "asks"])
def test_a_plan_cut_short_is_legal_and_its_bound_holds(about):
    cases = [Judged(seed, about) for seed in range(500, 540)]
    assert {assert_honest(case, ticks).proven for case in cases for ticks in (0, 8, 40)} == {True, False}


def test_packing_and_its_prices_agree_with_brute_force(monkeypatch):
    treat_as_large(monkeypatch)
    plans = [assert_honest(Judged(seed, "asks"), 400) for seed in range(600, 650)]
    assert {found.proven for found in plans if found.victims} == {True, False}
