"""Victims for asks whose node has been chosen."""

from collections.abc import Sequence

import numpy as np

from preemption_planner.models.amounts import total
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import under_max
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.constraints import Demand
from preemption_planner.rules.eligibility import AskEligibility
from preemption_planner.rules.problem import Problem, lacking_on
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.in_turn import take_victims
from preemption_planner.solver.joint.packing.estimates import Estimates
from preemption_planner.solver.joint.problem import Assignment, JointProblem


def victims_on(
    estimates: Estimates,
    cell: tuple[int, int],
    asks: Sequence[Ask],
    spared: Sequence[int],
    state: ClusterState,
    so_far: Assignment,
    deadline: Deadline,
    *,
    exact: bool,
) -> Assignment | None:
    """`cell` is the node, and the number of the asks' total."""
    joint = estimates.patterns.joint
    takeable = np.logical_and.reduce([kind.takeable for kind in {joint.class_of[ask.id] for ask in asks}])
    # On one node every application costs the same, but those that span many serve other asks too.
    narrower = [takeable & estimates.affordable(*cell)] if estimates.level == "apps" else []
    for candidates in (*narrower, takeable):
        problem = _sharing_a_node(joint, state, asks, cell[0], candidates)
        problem.spared = spared
        if step := take_victims(joint, problem, asks, so_far, deadline, exact=exact, ties=False):
            return step
    return None


def _sharing_a_node(
    joint: JointProblem, state: ClusterState, asks: Sequence[Ask], node: int, takeable: Mask
) -> Problem:
    """Several asks as one problem, whose victims any of them could take. The checker has the last word."""
    size, nodes = total(ask.resources for ask in asks), np.array([node])
    eligibility = AskEligibility(state, asks[0], joint.waived)
    return Problem(
        state,
        asks[0],
        nodes,
        list(size),
        lacking_on(state, nodes, size),
        {Rule.PURPOSE: takeable},
        queue_demands(state, asks),
        eligibility.floors,
    )


def queue_demands(state: ClusterState, asks: Sequence[Ask]) -> list[Demand]:
    """The room that the asks together lack under queue maximums."""
    demands = []
    for path in sorted({queue.path for ask in asks for queue in state.tree.chain(ask.queue) if queue.max}):
        below = total(ask.resources for ask in asks if state.tree.is_under(ask.queue, path))
        over = under_max(state, path).exceeded_by(below)
        demands += [Demand(Rule.QUEUE_MAX, path, kind, amount) for kind, amount in over.items()]
    return demands
