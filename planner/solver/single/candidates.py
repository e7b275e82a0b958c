"""What each site's candidates can free, and the bounds that follow."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from preemption_planner.models.index.arrays import Floats, Ints, Mask, summed
from preemption_planner.rules.cost import FLAGS, NO_PRIORITY, CostFunction
from preemption_planner.rules.floors import floors_by_depth
from preemption_planner.rules.problem import NO_NODE, Problem
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.single.bounds import MARGIN, Relaxation

# Sites are padded to one width to be bounded together; this caps the padded size.
BLOCK_SLOTS = 200_000


def _numbered(keys: Ints, below: int) -> tuple[Ints, Ints]:
    """A list that has each key once, and each key's place in it. Where keys are dense it needs no sort."""
    return (np.arange(below), keys) if below <= 8 * len(keys) else np.unique(keys, return_inverse=True)


class NodeCandidates:
    """An *entry* is one unit on one site: a gang has an entry on every node where it runs."""

    def __init__(self, problem: Problem, cost_function: CostFunction) -> None:
        self.problem, self.cost_function = problem, cost_function
        state = problem.state
        site_of = np.full(len(state.nodes) + 1, -1)
        site_of[problem.nodes] = np.where(problem.nodes == NO_NODE, -1, np.arange(len(problem.nodes)))
        self._rows = state.by_node(problem.evictable & (site_of >= 0)[state.node])
        self._row_sites = site = site_of[state.node[self._rows]]
        self.units = problem.unit[self._rows]
        self.gives = [state.table.size(kind)[self._rows] for kind in problem.kinds]
        if problem.has_gangs:
            keys, entry = np.unique(site * len(state.table) + self.units, return_inverse=True)
            site, self.units = np.divmod(keys, len(state.table))
            self.gives = [summed(entry, column, len(keys)) for column in self.gives]
        self.starts = np.searchsorted(site, np.arange(len(problem.nodes) + 1))
        self._weights: dict[str, Floats] = {}

    def weight(self, level: str) -> Floats:
        """By unit number, a unit's figure on one level."""
        if level not in self._weights:
            problem, weight = self.problem, self.cost_function.column(level)
            if problem.has_gangs and level != "apps":
                rows, own = np.flatnonzero(problem.evictable), weight
                weight = np.full(len(own), float(NO_PRIORITY) if level == "top_priority" else 0.0)
                (np.maximum if level == "top_priority" else np.add).at(weight, problem.unit[rows], own[rows])
            self._weights[level] = weight
        return self._weights[level]

    def _by_site(self, operation: np.ufunc, values: Ints) -> Ints:
        result = np.zeros(len(self.problem.nodes), np.int64)
        filled = np.flatnonzero(self.starts[1:] > self.starts[:-1])
        result[filled] = operation.reduceat(values, self.starts[filled])
        return result

    def enough(self, among: Mask | bool = True) -> Mask:
        """The sites where these entries, all evicted, would free enough."""
        enough = np.ones(len(self.problem.nodes), np.bool_)
        for column, need in zip(self.gives, self.problem.need.T, strict=True):
            if need.any():
                enough &= self._by_site(np.add, column * among) >= need
        return enough

    def rough_bounds(self) -> Floats:
        """By site and level, without sorting: whether a flag is avoidable, and need over the largest unit."""
        levels = self.cost_function.levels
        bounds = np.zeros((len(self.problem.nodes), len(levels)))
        among = np.ones(len(self.units), np.bool_)
        clean = np.ones(len(bounds), np.bool_)
        for number, level in enumerate(levels):
            if level in FLAGS and (flagged := self.weight(level)[self.units] > 0).any():
                among &= ~flagged
                bounds[:, number] = clean & ~self.enough(among)
                clean &= bounds[:, number] == 0
            elif level == "top_priority":
                bounds[:, number] = NO_PRIORITY
            elif level == "victims":
                for column, need in zip(self.gives, self.problem.need.T, strict=True):
                    largest = np.maximum(self._by_site(np.maximum, column * among), 1)
                    bounds[:, number] = np.maximum(bounds[:, number], clean * -(-need // largest))
        return bounds

    def blocks(self, sites: Ints) -> Iterator[tuple[Ints, Ints, Relaxation]]:
        """Sites of like width, as: their positions in `sites`, their units by slot, their relaxation."""
        widths = self.starts[sites + 1] - self.starts[sites]
        order = np.argsort(-widths, kind="stable")
        while len(order) and len(self.units):
            width = max(1, int(widths[order[0]]))
            block, order = np.split(order, [max(1, BLOCK_SLOTS // width)])
            filled = np.arange(width) < widths[block, None]
            entries = np.where(filled, self.starts[sites[block], None] + np.arange(width), 0)
            need = self.problem.need[sites[block]]
            amounts = np.stack([column[entries] * filled for column in self.gives], axis=2)
            gives = np.minimum(amounts, need[:, None, :]) / np.maximum(need, 1)[:, None, :]
            yield block, self.units[entries], Relaxation(gives, need > 0, filled)

    def bounds(
        self,
        sites: Ints,
        rounds: int,
        levels: Sequence[str],
        among: Mask | None = None,
        deadline: Deadline | None = None,
    ) -> Floats:
        """By site and level. `among`, by unit number, narrows the candidates."""
        found = np.zeros((len(sites), len(levels)))
        for block, units, relaxation in self.blocks(sites):
            relaxation.rounds, relaxation.deadline = rounds, deadline
            if among is not None:
                relaxation.open &= among[units]
            found[block] = relaxation.bounds({level: self.weight(level)[units] for level in levels})
        return found

    @cached_property
    def anywhere(self) -> tuple[Ints, Ints]:
        """The units that count towards a demand wherever they run, and what each gives to each."""
        problem, table = self.problem, self.problem.state.table
        parts = [table.size(d.kind) * (d.scope(problem.state) & problem.evictable) for d in problem.demands]
        if not parts:
            return np.zeros(0, np.int64), np.zeros((0, 0), np.int64)
        if problem.has_gangs:
            parts = [summed(problem.unit, part, len(table)) for part in parts]
        units = np.flatnonzero(np.logical_or.reduce([part > 0 for part in parts]))
        return units, np.stack([part[units] for part in parts], axis=1)

    def enough_within_floors(self) -> Mask:
        """Like `enough`, with each queue giving no more than its floor could allow."""
        problem, state = self.problem, self.problem.state
        enough = np.ones(len(problem.nodes), np.bool_)
        for kind, need in zip(problem.kinds, problem.need.T, strict=True):
            left = (enough & (need > 0))[self._row_sites]
            enough &= self._within_floors(self._rows[left], self._row_sites[left], len(need), kind) >= need
        for demand in problem.demands:
            rows = np.flatnonzero(problem.evictable & demand.scope(state))
            enough &= self._within_floors(rows, np.zeros_like(rows), 1, demand.kind) >= demand.amount
        return enough

    def _within_floors(self, rows: Ints, site: Ints, sites: int, kind: str) -> Floats:
        state = self.problem.state
        size = state.table.size(kind)[rows]
        most: Floats = np.full(sites, np.inf)
        for position, layer in floors_by_depth(state, self.problem.queue_floors):
            # The last group, -1, is what no floor of this depth covers.
            groups, floor = len(layer) + 1, position[state.leaf[rows]] % (len(layer) + 1)
            cap = np.append(np.zeros(len(layer)), np.inf)
            slacks = [dict(each.slack) for each in layer]
            for other in {name for slack in slacks for name in slack}:
                # Slack in another type buys this one at the best rate of any candidate.
                rate = np.zeros(groups)
                np.maximum.at(rate, floor, size / np.maximum(state.table.size(other)[rows], 1e-20))
                cap = np.maximum(cap, rate * [slack.get(other, 0) for slack in (*slacks, {})])
            keys, group = _numbered(site * groups + floor, sites * groups)
            given = np.minimum(np.bincount(group, size, len(keys)), cap[keys % groups])
            most = np.minimum(most, np.bincount(keys // groups, given, sites))
        return most * (1 + MARGIN)
