"""A quick assignment that starts asks at a fair cost, in case time runs out before packing does better."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.in_turn import play
from preemption_planner.solver.joint.packing.estimates import Estimates
from preemption_planner.solver.joint.packing.one_node import victims_on
from preemption_planner.solver.joint.problem import Assignment

NODES_TRIED = 3


def first_fit(
    estimates: Estimates, start: Assignment, asks: Sequence[Ask], spared: Sequence[int], deadline: Deadline
) -> Assignment:
    """Each ask left out of `start` gets the unused node that looks cheapest. Gangs may be incomplete."""
    patterns, joint = estimates.patterns, estimates.patterns.joint
    alone = np.flatnonzero(patterns.counts.sum(axis=1) == 1)
    total_of = {int(patterns.counts[pattern].argmax()): patterns.total_of[pattern] for pattern in alone}
    untried = np.ones(len(estimates.cost), np.bool_)
    untried[list(start.placements.values())] = False

    def turn(ask: Ask, state: ClusterState, so_far: Assignment) -> Assignment | None:
        total = total_of[patterns.shape_of[ask.id]]
        cost = estimates.cost[:, total]
        nodes = np.flatnonzero(untried & joint.class_of[ask.id].nodes & np.isfinite(cost))
        flagged = None
        for node in nodes[np.argsort(cost[nodes], kind="stable")[:NODES_TRIED]].tolist():
            untried[node] = False
            if step := victims_on(
                estimates, (node, total), [ask], spared, state, so_far, deadline, exact=False
            ):
                if patterns.pool[list(step.rows)].all():
                    return step
                flagged = flagged or step
        return flagged

    waiting = (ask for ask in asks if ask.id not in start.placements)
    turns = [partial(turn, ask) for ask in waiting if patterns.shape_of[ask.id] in total_of]
    return play(joint, start, turns, deadline, whole_gangs=False)
