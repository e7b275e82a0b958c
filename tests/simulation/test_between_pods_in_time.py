"""Constraints between pods in a run, in an explanation, and with a selector that matches everything."""

import cProfile
import pstats

from sketches import ask, node, pod, sketch

from preemption_planner import explain, load, plan, simulate

DB = {"labels": {"role": "db"}}
APART = {"constraints": {"anti_affinity": [{"topology_key": "zone", **DB}]}}


def zones(count, size):
    return [node(f"n{n}", size, labels={"zone": f"z{n}"}) for n in range(count)]


def test_a_replica_waits_until_the_one_in_its_zone_finishes():
    asks = [ask(f"db-{n}", 1, runs_for=100, **DB, **APART) for n in range(3)]
    run = simulate(load(sketch(zones(2, 8), [], asks)), seconds=1000)
    first, second, third = (event for event in run.events if event.kind == "start")
    assert first.node != second.node
    assert third.time - first.time >= 100


def test_an_explanation_names_the_pod_and_the_term_in_the_way():
    cluster = sketch(
        zones(1, 8), [pod("primary", 1, on="n0", pinned=True, **DB)], [ask("replica", 1, **APART)]
    )
    said = {reason.rule: reason.message for reason in explain(load(cluster), ask="replica").reasons}
    assert "primary" in said["pod-anti-affinity"]
    assert "role=db by zone" in said["pod-anti-affinity"]


def test_a_selector_that_matches_every_pod_costs_in_proportion():
    def calls(count):
        alone = {"constraints": {"anti_affinity": [{"topology_key": "zone"}]}}
        pods = [pod(f"p{n}", 1, on=f"n{n}", labels={"own": str(n)}, **alone) for n in range(count)]
        with cProfile.Profile() as profile:
            best = plan(load(sketch(zones(count, 8), pods, [ask("new", 1, **alone)])), ask="new")
        assert (len(best.victims), best.proven) == (1, True)
        return pstats.Stats(profile).total_calls

    calls(5)
    assert calls(800) < 5 * calls(200)
