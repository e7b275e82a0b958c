"""A quick draft that starts asks at a fair cost, in case time runs out before packing does better."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.solver.clock import Clock
from preemption_planner.together.brief import Draft
from preemption_planner.together.estimates import Estimates
from preemption_planner.together.in_turn import play
from preemption_planner.together.one_node import victims_on

NODES_TRIED = 3


def first_fit(
    estimates: Estimates, start: Draft, asks: Sequence[Ask], spared: Sequence[int], clock: Clock
) -> Draft:
    """Each ask left out of `start` gets the unused node that looks cheapest. Gangs may be incomplete."""
    patterns, brief = estimates.patterns, estimates.patterns.brief
    alone = np.flatnonzero(patterns.counts.sum(axis=1) == 1)
    total_of = {int(patterns.counts[pattern].argmax()): patterns.total_of[pattern] for pattern in alone}
    untried = np.ones(len(estimates.cost), np.bool_)
    untried[list(start.placements.values())] = False

    def turn(ask: Ask, ledger: Ledger, so_far: Draft) -> Draft | None:
        total = total_of[patterns.shape_of[ask.id]]
        cost = estimates.cost[:, total]
        nodes = np.flatnonzero(untried & brief.kind_of[ask.id].nodes & np.isfinite(cost))
        flagged = None
        for node in nodes[np.argsort(cost[nodes], kind="stable")[:NODES_TRIED]].tolist():
            untried[node] = False
            if step := victims_on(
                estimates, (node, total), [ask], spared, ledger, so_far, clock, exact=False
            ):
                if patterns.pool[list(step.rows)].all():
                    return step
                flagged = flagged or step
        return flagged

    waiting = (ask for ask in asks if ask.id not in start.placements)
    turns = [partial(turn, ask) for ask in waiting if patterns.shape_of[ask.id] in total_of]
    return play(brief, start, turns, clock, whole_gangs=False)
