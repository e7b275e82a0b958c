"""The engine's shortcuts change no answer."""

import random

import numpy as np
from contended import contended

from preemption_planner.heuristics.yunikorn import node_choice
from preemption_planner.heuristics.yunikorn.candidates import find_candidates
from preemption_planner.heuristics.yunikorn.engine import decide
from preemption_planner.heuristics.yunikorn.guarantees import Scratch
from preemption_planner.heuristics.yunikorn.node_bounds import by_best_score
from preemption_planner.heuristics.yunikorn.node_passes import plan_node
from preemption_planner.heuristics.yunikorn.queue_preemption import attempt_preemption
from preemption_planner.heuristics.yunikorn.ties import TieOrder
from preemption_planner.heuristics.yunikorn.trimming import trim
from preemption_planner.models.ledger import ledger_of
from preemption_planner.models.question import pose
from preemption_planner.models.readers.loading import load


def cluster(seed, **shape):
    ledger = ledger_of(load(contended(seed, **shape)))
    return ledger, ledger.asks["ask0"]


def test_no_node_beats_its_bound_and_none_with_a_plan_is_dropped():
    planned = dropped = 0
    for seed in range(400):
        ledger, ask = cluster(seed)
        candidates, full = find_candidates(ledger, ask, TieOrder.BY_ID), ~ledger.has_room(ask.resources)
        ranked = list(by_best_score(candidates, ask, full))
        assert ranked == sorted(ranked)
        bounds = {node: score for score, node in ranked}
        for node in np.flatnonzero(full).tolist():
            plan = plan_node(candidates, ask, node)
            assert plan.missing or bounds[node] <= plan.score, (seed, node)
            planned += not plan.missing
            dropped += node not in bounds
    assert min(planned, dropped) > 200


def test_the_pruned_search_equals_the_full_one_for_asks_in_turn(monkeypatch):
    preempting = 0
    for seed in range(120):
        ledger, _ = cluster(seed, nodes=20, asks=4)
        answers = []
        for few_nodes in (0, 100):
            monkeypatch.setattr(node_choice, "FEW_NODES", few_nodes)
            answers.append(decide(ledger, pose(ledger, asks="all")))
        assert answers[0] == answers[1], seed
        preempting += bool(answers[0].victims)
    assert preempting > 30


def evicted_after_walking_every_candidate(attempt):
    ledger, ask, victims = attempt.candidates.ledger, attempt.ask, list(attempt.plan.victims)
    scratch = Scratch(ledger, ask)
    for pod in victims:
        scratch.remove(pod.queue, pod.resources)
    for pod in (ledger.columns.rows[row] for row in attempt.candidates.in_order()):
        if pod in attempt.plan.victims or not scratch.can_give(pod.queue):
            continue
        scratch.remove(pod.queue, pod.resources)
        if not scratch.can_absorb(pod.resources):
            scratch.add(pod.queue, pod.resources)
            break
        before = scratch.remaining(ask.queue)
        scratch.add(ask.queue, pod.resources)
        if scratch.remaining(ask.queue) != before:
            victims.append(pod)
        else:
            scratch.remove(ask.queue, pod.resources)
            scratch.add(pod.queue, pod.resources)
    if victims != attempt.plan.victims and not scratch.asker_within_guarantee():
        return []
    node = ledger.nodes[attempt.plan.node].id
    return trim(ask.resources, [pod for pod in victims if pod.node == node or not attempt.plan.victims])


def test_leaving_the_search_for_more_victims_early_changes_nothing():
    with_extras = 0
    for seed in range(1000):
        attempt = attempt_preemption(*cluster(seed))
        if attempt.plan:
            assert attempt.evicted == evicted_after_walking_every_candidate(attempt), seed
            with_extras += bool(attempt.extras.victims)
    assert with_extras > 20


def test_the_order_of_the_input_changes_nothing():
    for seed in range(60):
        document, answers = contended(seed, asks=3, ages=3), []
        for _ in range(2):
            ledger = ledger_of(load(document))
            answers.append(
                [decide(ledger, pose(ledger, **q)) for q in ({"asks": "all"}, {"queue": "root.ml"})]
            )
            for section in ("queues", "nodes", "allocations", "asks"):
                random.Random(seed).shuffle(document[section])
        assert answers[0] == answers[1], seed
