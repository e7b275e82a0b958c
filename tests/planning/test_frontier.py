"""The plans that trade victims against lost work."""

import json

import pytest
from brute_force import subsets
from click.testing import CliRunner
from judged import Judged
from sketches import NOW, ask, node, pod, sketch

from preemption_planner import InputError, check, compare, frontier, load
from preemption_planner.cli.main import cli

OLD, NEW = NOW - 36_000, NOW - 360
PODS = [pod("whole", 4, created=OLD), pod("half", 2, on="n2", created=NOW - 3600, count=2)]
PODS += [pod("small", 1, on="n3", created=NEW, count=4)]
THREE_WAYS = sketch([node(name, 4) for name in ("n1", "n2", "n3")], PODS, [ask("web", 4)])


@pytest.mark.parametrize("about", ["ask", "node", "queue"])
@pytest.mark.thorough
def test_it_is_the_brute_forces(about):
    trades = 0
    for case in (Judged(seed, about) for seed in range(150)):
        if case.placing and (len(case.placing.asks) != 1 or case.placing.asks[0].replaces_placeholder):
            continue
        legal = (v for v in map(list, subsets(case.cluster.evictable)) if _is_a_plan(case, v))
        points = {_point(case, victims) for victims in legal}
        best = sorted(p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points))
        plans = frontier(case.snapshot, **case.question)
        assert [_point(case, case.victims(plan)) for plan in plans] == best, case.raw
        assert all(plan.proven and not check(case.snapshot, plan) for plan in plans)
        trades += len(plans) > 1
    assert trades


def _is_a_plan(case, victims):
    standing = case.best_use(victims)
    return standing is not None and (case.relief or any(standing[0]))


def _point(case, victims):
    return len(victims), case.cluster.figure(victims, "lost-work")


def test_the_command_lists_fewest_victims_first(tmp_path):
    (path := tmp_path / "cluster.json").write_text(json.dumps(THREE_WAYS))
    printed = CliRunner().invoke(cli, ["plan", str(path), "--frontier", "--format", "json"]).stdout
    plans = json.loads(printed)["results"]
    assert [(p["cost"]["victims"], p["lost_work"]["core_hours"]) for p in plans] == [
        (1, 40),
        (2, 4),
        (4, 0.4),
    ]
    assert "no legal plan beats" in CliRunner().invoke(cli, ["plan", str(path), "--frontier"]).stdout


def test_without_time_nothing_is_proven():
    plans = frontier(load(THREE_WAYS), ask="web", time_limit=0)
    assert plans and not any(plan.proven for plan in plans) and "may be beaten" in plans[0].warnings[-1]


def test_a_blocked_question_has_none_and_a_gang_is_refused():
    assert frontier(load(sketch(1, [], [ask("web", 2)])), ask="web") == []
    with pytest.raises(InputError, match="not for a gang"):
        frontier(load(sketch(1, [], [ask("web", 1, gang="g", count=2)])), ask="web-1")


def test_compare_offers_a_plan_that_is_no_worse_on_both():
    pods = [
        pod("new", 1, created=NEW, count=2),
        pod("half", 2, created=NEW - 1),
        pod("newest", 1, created=NEW + 1),
    ]
    pods += [pod("whole", 3, created=OLD)]
    both = compare(load(sketch(8, pods, [ask("web", 3)])), ask="web")
    assert (both.heuristic.cost.victims, both.optimal.cost.victims, both.loses_more_work) == (3, 1, True)
    assert both.no_worse.cost.victims <= 3
    assert both.no_worse.lost_work.core_hours <= both.heuristic.lost_work.core_hours
    assert not compare(load(sketch(1, [pod("a", 1)], [ask("web", 1)])), ask="web").loses_more_work
