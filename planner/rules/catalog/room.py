"""A node's free space and its victims cover what is placed on it."""

from collections.abc import Sequence

import numpy as np

from preemption_planner.models.amounts import describe, describe_size, lacking
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem, allowed_nodes, lacking_on


class RoomRule(SolverRule):
    ask_fields = ("resources", "required_node", "replaces_placeholder")
    victim_fields = ("resources", "node")

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        if not problem.has_ask:
            excess = dict(zip(problem.kinds, problem.need[0].tolist(), strict=True))
            return f"{problem.node_id(0)} is {describe(excess)} over its capacity"
        state, ask, size = problem.state, problem.ask, problem.ask.resources
        if not state.nodes:
            return "the cluster has no nodes"
        nodes = np.flatnonzero(allowed_nodes(state, ask, problem.node_filters.values()))
        scope = "no node" if len(nodes) in (0, len(state.nodes)) else "no node that it may use"
        nodes = nodes if len(nodes) else np.arange(len(state.nodes))
        offers = {kind: state.node_index.allocatable(kind)[nodes] for kind in size}
        if not np.logical_and.reduce([offers[kind] >= amount for kind, amount in size.items()]).any():
            short = {k: max(0, int(offers[k].max())) for k in size if offers[k].max() < size[k]}
            most = f"; the most is {describe(short)}" if short else ""
            lead = f"{ask.required_node} is too small" if ask.required_node else f"{scope} is large enough"
            return f"{lead} for {describe_size(size)}, even empty{most}"
        usable = nodes[state.node_index.usable(ask)[nodes]]
        which = "the nearest that it may use" if 0 < len(usable) < len(nodes) else "the nearest"
        nodes = usable if len(usable) else nodes
        nearest = int(nodes[(lacking_on(state, nodes, size) / list(size.values())).sum(axis=1).argmin()])
        name, lacks = state.nodes[nearest].id, lacking(size, state.free_on(nearest, size))
        if ask.required_node:
            return f"{name}, which it requires, lacks {describe(lacks)}"
        if not lacks:
            return f"{describe_size(size)} is free only on nodes such as {name}"
        return f"{scope} has {describe_size(size)} free; {which}, {name}, lacks {describe(lacks)}"


RULE = RoomRule()
