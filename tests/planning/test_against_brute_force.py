"""The planner and the checker against every plan there is, on small synthetic cases."""

import pytest
from judged import Judged

from preemption_planner import check


def assert_best_relief(case):
    found, relief, cluster = case.plan(), case.relief, case.cluster
    best = relief.best(case.objective, case.spare)
    assert found.proven
    assert found.status == ("blocked" if relief.over(best) else "preempt" if best else "fits")
    victims = case.victims(found.closest or found)
    assert relief.objection(victims) is None
    assert (relief.excess(victims), case.cost(victims)) == (relief.excess(best), case.cost(best))
    if found.status == "blocked":
        assert found.closest.proven and dict(found.closest.excess) == relief.over(victims)
    else:
        assert cluster.preference(victims) == cluster.preference(best)
    return found


def assert_best_placing(case):
    found, placing, cluster = case.plan(), case.placing, case.cluster
    best = placing.best(case.objective, case.spare)
    placed, victims = case.placed(found), case.victims(found)
    assert found.proven
    assert placing.objection(placed, victims) is None
    assert (placing.rank(placed), case.cost(victims)) == (placing.rank(best[0][0]), case.cost(best[0][1]))
    assert found.status == ("preempt" if victims else "fits" if placed or not placing.asks else "blocked")
    assert {lost.ask for lost in found.cancelled} == placing.cancelled(placed)
    line = sorted(placing.asks, key=lambda ask: (ask.created, ask.id))

    def preference(placed, victims):
        youth = sum(map(line.index, placed))
        return youth, cluster.preference(victims), len(placing.cancelled(placed))

    assert preference(placed, victims) == min(preference(*other) for other in best)
    return found


def assert_best(case):
    return assert_best_relief(case) if case.relief else assert_best_placing(case)


def assert_checker_agrees(case, plans=20):
    verdicts = []
    for _ in range(plans if case.relief or case.placing.asks else 0):
        victims = case.random_victims()
        if case.relief:
            placed, objection = {}, case.relief.objection(victims) or case.relief.over(victims)
        else:
            placed = case.random_placed()
            objection = case.placing.objection(placed, victims)
        proposed = case.as_plan(placed, victims)
        faults = check(case.snapshot, proposed)
        assert bool(faults) == bool(objection), (proposed, objection, faults)
        verdicts.append(objection)
    return verdicts


@pytest.mark.parametrize("about", ["ask", "node", "queue", "asks"])
@pytest.mark.parametrize(
    "always",
    [(), ("gangs", "budgets", "flags"), ("shares", "max"), ("gangs", "ask gangs", "budgets", "shares")],
)
def test_the_plan_is_the_best_of_all(about, always):
    statuses = {assert_best(Judged(seed, about, always)).status for seed in range(40)}
    assert {"preempt", "blocked"} <= statuses or about == "node"


def test_no_ask_borrows_the_exemptions_of_one_that_requires_its_node():
    cases = [Judged(seed, "asks", ("required", "budgets", "floors")) for seed in range(150)]
    for case in cases:
        assert_best(case)
    assert "borrowed exemption" in [found for case in cases for found in assert_checker_agrees(case)]


@pytest.mark.parametrize("about", ["ask", "node", "queue", "asks"])
def test_the_checker_accepts_exactly_the_legal_plans(about):
    objections = [found for seed in range(100) for found in assert_checker_agrees(Judged(seed, about))]
    assert 0.02 < sum(not objection for objection in objections) / len(objections) < 0.9


@pytest.mark.parametrize(
    ("about", "always"),
    [
        *((about, ["terminating"]) for about in ("ask", "node", "queue", "asks")),
        *((about, ["applications", "limits"]) for about in ("ask", "asks")),
    ],
)
def test_terminating_pods_and_application_limits(about, always):
    found = [assert_best(Judged(seed, about, always)) for seed in range(100)]
    assert {plan.status for plan in found} == {"fits", "preempt", "blocked"}
    assert any(plan.waits_for for plan in found) == ("terminating" in always)
