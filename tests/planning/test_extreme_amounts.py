"""Amounts from one byte to petabytes in one cluster, where floats or rounding would cost the proof."""

import pytest
from brute_force import Cluster
from brute_force_asks import Placing
from hypothesis import given, settings
from hypothesis import strategies as st
from sketches import ask, node, pod, queue, sketch
from small_cases import OBJECTIVES

from preemption_planner import load, plan

AMOUNTS = st.builds(lambda power, offset: 2**power + offset, st.integers(1, 50), st.integers(-1, 1))
SIZES = st.fixed_dictionaries({"memory": AMOUNTS, "ephemeral-storage": AMOUNTS})


def summed(sizes):
    return {kind: sum(size[kind] for size in sizes) for kind in sizes[0]}


@st.composite
def clusters(draw):
    """The ask and the floor are within a byte of what some of the pods add up to."""
    sizes = draw(st.lists(SIZES, min_size=2, max_size=7))

    def about_some_pods():
        some = summed(draw(st.lists(st.sampled_from(sizes), min_size=1, max_size=3)))
        return {kind: max(1, amount + draw(st.integers(-1, 1))) for kind, amount in some.items()}

    pods = [
        pod(f"p{n}", size, draw(st.sampled_from(["free", "floored"])), opt_out=draw(st.booleans()))
        for n, size in enumerate(sizes)
    ]
    wanted = about_some_pods()
    queues = [queue("free"), queue("floored", about_some_pods()), queue("prod", wanted)]
    return sketch([node("n1", summed(sizes))], pods, [ask("web", wanted, created=0)], queues)


@pytest.mark.thorough
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(clusters(), st.sampled_from(OBJECTIVES))
def test_the_plan_is_exact_to_the_byte(raw, objective):
    found, cluster = plan(load(raw), ask="web", objective=objective), Cluster(raw)
    placed, best = Placing(cluster, ["web"]).best(objective, [])[0]
    victims = [cluster.named[victim.id] for victim in found.victims]
    assert found.proven and len(found.placements) == len(placed)
    assert cluster.cost(victims, objective) == cluster.cost(best, objective)
