"""Every single question, reduced to one form: which units to evict so that enough is freed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from preemption_planner.models.columns import Ints, Mask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.overflow import node_excess, queue_excess
from preemption_planner.models.question import Question
from preemption_planner.models.scope import may_cancel
from preemption_planner.rules.floors import MEMBERS, Budgets, Floor, guarantee_floors, within_floors
from preemption_planner.rules.names import NONE_WAIVED, Rule, Waived
from preemption_planner.rules.standing import Demand, Standing

NO_NODE = -1


@dataclass(frozen=True)
class Burden:
    """What a unit takes from a floor, by slack type. It `binds` unless it may go whatever the floor."""

    floor: Floor
    load: tuple[int, ...]
    binds: bool = True


@dataclass
class Problem:
    """A plan picks one *site* and some *units*.

    A site is a node, with what must be freed on it. A unit is an allocation, or a whole gang, and is
    numbered as in `Columns.unit`. `demands` hold whichever site is picked.
    """

    ledger: Ledger
    nodes: Ints
    kinds: Sequence[str]
    need: Ints
    filters: dict[Rule, Mask]
    demands: Sequence[Demand] = ()
    floors: Mapping[str, Floor] = field(default_factory=dict)
    soft_budgets: bool = False
    pinned_members_stay: bool = False
    standing: Standing | None = None
    waived: Waived = NONE_WAIVED
    spared: Sequence[int] = ()
    _alike: dict[tuple[str, int], list[Burden]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def budgets(self) -> Budgets:
        return Budgets(self.ledger)

    @property
    def hard_budgets(self) -> bool:
        return not self.soft_budgets and Rule.BUDGET not in self.waived

    @property
    def has_gangs(self) -> bool:
        return bool(self.ledger.columns.gangs) and Rule.GANG not in self.waived

    @cached_property
    def unit(self) -> Ints:
        return self.ledger.columns.unit if self.has_gangs else np.arange(len(self.ledger.columns))

    @cached_property
    def all_filters(self) -> dict[Rule, Mask]:
        """`filters`, then exhausted budgets, then gangs that one shielded member shields whole."""
        filters = {rule: mask for rule, mask in self.filters.items() if rule not in self.waived}
        if self.hard_budgets and self.ledger.snapshot.budgets:
            filters[Rule.BUDGET] = self.budgets.unspent()
        if self.has_gangs:
            shields = self.ledger.live & ~self._passing(filters.values())
            if self.pinned_members_stay:
                shields &= ~self.ledger.columns.pinned
            filters[Rule.GANG] = whole_gangs(self.ledger, shields)
        return filters

    def _passing(self, masks: Iterable[Mask]) -> Mask:
        passing = self.ledger.live.copy()
        if self.standing and Rule.ALREADY_PREEMPTED in self.waived:
            passing |= self.ledger.columns.preempted
        passing[list(self.spared)] = False
        for mask in masks:
            passing &= mask
        return passing

    @cached_property
    def evictable(self) -> Mask:
        if self.standing and self.standing.disarmed_by:
            return np.zeros(len(self.ledger.columns), np.bool_)
        return self._passing(self.all_filters.values())

    def members(self, unit: int) -> list[int]:
        key = self.ledger.columns.rows[unit].gang_key if self.has_gangs else None
        return [row for row in self.ledger.columns.gangs[key] if self.evictable[row]] if key else [unit]

    def rows(self, units: Iterable[int]) -> list[int]:
        return [row for unit in units for row in self.members(unit)] if self.has_gangs else list(units)

    @cached_property
    def _floors_above(self) -> dict[str, list[Floor]]:
        chain = self.ledger.tree.chain
        return {
            leaf: [self.floors[queue.path] for queue in chain(leaf) if queue.path in self.floors]
            for leaf in self.ledger.columns.leaves
        }

    def burdens(self, unit: int) -> list[Burden]:
        """What a unit takes from each floor, share and budget over it."""
        pod = self.ledger.columns.rows[unit]
        singular = pod.gang or unit in self.budgets.of_row
        if singular or (self.standing and self.standing.share_floors):
            return self._burdens(unit)
        # Equal sizes are usually one object, and its identity is much quicker to hash.
        if (key := (pod.queue, id(pod.resources))) not in self._alike:
            self._alike[key] = self._burdens(unit)
        return self._alike[key]

    def _burdens(self, unit: int) -> list[Burden]:
        burdens: dict[Floor, Burden] = {}
        for row in self.members(unit):
            size = self.ledger.columns.rows[row].resources
            for floor, binds in self._floors_over(row):
                load = tuple(1 if kind == MEMBERS else size.get(kind, 0) for kind, _ in floor.slack)
                if earlier := burdens.get(floor):
                    load = tuple(a + b for a, b in zip(load, earlier.load, strict=True))
                burdens[floor] = Burden(floor, load, binds or bool(earlier and earlier.binds))
        return list(burdens.values())

    def _floors_over(self, row: int) -> list[tuple[Floor, bool]]:
        victim, standing = self.ledger.columns.rows[row], self.standing
        floors = [(floor, True) for floor in self._floors_above[victim.queue]]
        if standing and victim.user in standing.share_floors and standing.in_shared_leaf[row]:
            floors.append((standing.share_floors[victim.user], not standing.outranked[row]))
        if self.ledger.snapshot.budgets and Rule.BUDGET not in self.waived:
            floors += [(self.budgets.floor(n), self.hard_budgets) for n in self.budgets.of_row.get(row, ())]
        return floors

    def node_id(self, site: int) -> str:
        return self.ledger.nodes[int(self.nodes[site])].id

    def cancelled(self, site: int) -> tuple[str, ...]:
        if not self.standing:
            return ()
        ask = self.standing.ask
        return tuple(
            h.id for h in self.ledger.rivals(self.node_id(site), ask) if may_cancel(self.ledger, ask, h)
        )


def whole_gangs(ledger: Ledger, shields: Mask) -> Mask:
    """False for every member of a gang that has a member in `shields`."""
    shielded = np.zeros(len(shields), np.bool_)
    shielded[ledger.columns.unit[shields]] = True
    return ~shielded[ledger.columns.unit]


def problem_of(
    ledger: Ledger, question: Question, waived: Waived = NONE_WAIVED, spared: Sequence[int] = ()
) -> Problem:
    if question.node is not None:
        problem = _shrunken_node(ledger, ledger.node_number[question.node])
    elif question.queue is not None:
        problem = _overfull_queue(ledger, question.queue, waived)
    else:
        problem = placing(Standing(ledger, ledger.asks[question.ask or ""], waived))
    problem.waived, problem.spared = waived, spared
    if Rule.ROOM in waived:
        problem.need = np.zeros_like(problem.need)
    return problem


def placing(standing: Standing) -> Problem:
    ledger, ask = standing.ledger, standing.ask
    nodes = np.flatnonzero(standing.nodes() & (not standing.barred_by))
    return Problem(
        ledger,
        nodes,
        list(ask.resources),
        lacking_on(ledger, nodes, ask.resources),
        {} if standing.disarmed_by or not len(nodes) else standing.victim_filters,
        standing.demands,
        standing.floors,
        soft_budgets=bool(ask.required_node),
        standing=standing,
    )


def lacking_on(ledger: Ledger, nodes: Ints, size: Mapping[str, int]) -> Ints:
    """By node and type, what a node's free space lacks of `size`."""
    need = np.zeros((len(nodes), len(size)), np.int64)
    for column, (kind, amount) in enumerate(size.items()):
        need[:, column] = np.maximum(amount - ledger.free(kind)[nodes], 0)
    return need


def _shrunken_node(ledger: Ledger, node: int) -> Problem:
    excess = node_excess(ledger, node)
    need = np.array([list(excess.values())], np.int64)
    filters = {Rule.PINNED: ~ledger.columns.pinned}
    return Problem(
        ledger, np.array([node]), list(excess), need, filters, soft_budgets=True, pinned_members_stay=True
    )


def _overfull_queue(ledger: Ledger, path: str, waived: Waived) -> Problem:
    excess = {} if Rule.QUEUE_MAX in waived else queue_excess(ledger, path)
    protected = [p for p in ledger.tree.subtree(path) if ledger.tree[p].guaranteed.keys() & excess.keys()]
    floors = {} if Rule.GUARANTEE_FLOOR in waived else guarantee_floors(ledger, protected, excess)
    filters = {
        Rule.PURPOSE: ledger.under(path),
        Rule.PINNED: ~ledger.columns.pinned,
        Rule.GUARANTEE_FLOOR: within_floors(ledger, floors),
    }
    demands = [Demand(Rule.QUEUE_MAX, path, kind, amount) for kind, amount in excess.items()]
    return Problem(ledger, np.array([NO_NODE]), (), np.zeros((1, 0), np.int64), filters, demands, floors)
