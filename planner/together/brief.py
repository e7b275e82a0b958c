"""Many asks as the planner sees them: kinds of interchangeable asks, and how drafts are ranked."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from preemption_planner.checker.check import faults_in
from preemption_planner.models.columns import Mask, summed
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.likeness import ask_shape
from preemption_planner.models.plan import Objective, Status
from preemption_planner.models.question import Question
from preemption_planner.models.queue_tree import ROOT
from preemption_planner.models.scope import may_cancel, noted_priorities
from preemption_planner.rules.cost import Key, Tariff
from preemption_planner.rules.names import NONE_WAIVED, Rule, Waived
from preemption_planner.rules.standing import Standing
from preemption_planner.solver.clock import Clock

REQUIRED = "required"


def keep_time(clock: Clock) -> None:
    if clock.expired:
        raise TimeoutError


@dataclass(frozen=True)
class Draft:
    """Node numbers by ask id, and the victims' rows."""

    placements: Mapping[str, int] = field(default_factory=dict)
    rows: tuple[int, ...] = ()

    def plus(self, other: "Draft") -> "Draft":
        return Draft({**self.placements, **other.placements}, self.rows + other.rows)


class Kind:
    """Interchangeable asks, oldest first."""

    def __init__(self, brief: "Brief", asks: list[Ask]) -> None:
        self.brief, self.asks, self.ask = brief, asks, asks[0]
        self.standing = Standing(brief.ledger, self.ask, brief.waived)
        self.armed = brief.may_evict and not self.standing.disarmed_by
        self.rank = noted_priorities(brief.ledger.tree, self.ask)[ROOT]

    @property
    def urgency(self) -> tuple[bool, int]:
        return bool(self.ask.required_node), self.rank

    @cached_property
    def _victims(self) -> tuple[Mask, Mask]:
        ledger = self.brief.ledger
        permitted = (ledger.live | (Rule.ALREADY_PREEMPTED in self.brief.waived)) & self.armed
        permitted[list(self.brief.spared)] = False
        if not self.armed:
            return permitted, permitted
        filters = self.standing.victim_filters
        # Hundreds of kinds cannot each keep a mask for every rule.
        del self.standing.victim_filters
        above_floors = filters.pop(Rule.GUARANTEE_FLOOR, True)
        for mask in filters.values():
            permitted &= mask
        return permitted, permitted & above_floors

    @property
    def permitted(self) -> Mask:
        """Allocations that meet its conditions on a victim, floors aside."""
        return self._victims[0]

    @property
    def takeable(self) -> Mask:
        """Those of them that no floor rules out by themselves."""
        return self._victims[1]

    @cached_property
    def nodes(self) -> Mask:
        """Where it could run with every candidate gone and every planned ask's reservation released."""
        brief, ledger, ask = self.brief, self.brief.ledger, self.ask
        allowed = self.standing.nodes(ignoring=Rule.RESERVATION) & (not self.standing.barred_by)
        for node in ledger.reservations:
            if any(holder.id not in brief.kind_of for holder in self.in_the_way(node)):
                allowed[ledger.node_number[node]] = False
        for kind, amount in ask.resources.items() if Rule.ROOM not in brief.waived else ():
            freed = summed(ledger.node, ledger.columns.size(kind) * self.permitted, len(ledger.nodes))
            allowed &= ledger.free(kind) + freed >= amount
        for demand in self.standing.demands:
            if demand.rule is Rule.QUEUE_MAX:
                freeable = ledger.columns.size(demand.kind)[self.permitted & demand.scope(ledger)].sum()
                allowed &= freeable >= demand.amount
        return allowed

    def in_the_way(self, node: str) -> list[Ask]:
        """Asks whose reservation keeps it off a node unless they are placed."""
        if self.ask.required_node or Rule.RESERVATION in self.brief.waived:
            return []
        ledger = self.brief.ledger
        return [
            holder for holder in ledger.rivals(node, self.ask) if not may_cancel(ledger, self.ask, holder)
        ]


class Brief:
    """`asks` are oldest first. With `may_evict` false, they only get the room that is free."""

    def __init__(
        self,
        ledger: Ledger,
        asks: Sequence[Ask],
        objective: Objective | None,
        *,
        spared: Sequence[int] = (),
        waived: Waived = NONE_WAIVED,
        may_evict: bool = True,
    ) -> None:
        self.ledger, self.asks, self.objective = ledger, asks, objective
        self.spared, self.waived, self.may_evict = spared, waived, may_evict
        self.question = Question(asks=tuple(ask.id for ask in asks))
        self.tariff = Tariff(ledger, objective, soft_budgets=any(ask.required_node for ask in asks))
        alike: dict[Hashable, list[Ask]] = {}
        for ask in asks:
            running = ask.app in ledger.columns.apps[0]
            alike.setdefault((ask_shape(ledger, ask), running and ask.app), []).append(ask)
        self.kinds = [Kind(self, members) for members in alike.values()]
        self.kind_of = {ask.id: kind for kind in self.kinds for ask in kind.asks}
        self.age = {ask.id: number for number, ask in enumerate(asks)}
        self.gangs: dict[Hashable, list[Kind]] = {}
        for kind in self.kinds:
            if kind.ask.gang and Rule.GANG not in waived:
                self.gangs.setdefault(kind.ask.gang_key, []).append(kind)
        for members in self.gangs.values():
            ripe, rank = (
                all(Rule.RIPE not in k.standing.disarmed_by for k in members),
                min(k.rank for k in members),
            )
            for kind in members:
                kind.armed, kind.rank = kind.armed and ripe, rank
        self.classes: list[str | int] = [REQUIRED, *sorted({kind.rank for kind in self.kinds}, reverse=True)]

    def mates(self, kind: Kind) -> list[Kind]:
        return self.gangs.get(kind.ask.gang_key, [kind])

    @cached_property
    def hopeful(self) -> list[Kind]:
        """The kinds that some plan might place."""
        return [kind for kind in self.kinds if all(mate.nodes.any() for mate in self.mates(kind))]

    def pool(self, kinds: Iterable[Kind]) -> Mask:
        """What one or another of these kinds could take."""
        pool = np.zeros(len(self.ledger.columns), np.bool_)
        for kind in kinds:
            pool |= kind.takeable
        return pool

    def turns(self, asks: Iterable[Ask]) -> list[list[Ask]]:
        """Single asks and whole gangs, most urgent first."""
        groups: dict[Hashable, list[Ask]] = {}
        for ask in asks:
            groups.setdefault(ask.gang_key if ask.gang_key in self.gangs else ask.id, []).append(ask)
        return sorted(
            groups.values(), key=lambda asks: max(self.kind_of[a.id].urgency for a in asks), reverse=True
        )

    @cached_property
    def line(self) -> list[Ask]:
        """All the asks, most urgent first."""
        return [ask for turn in self.turns(self.asks) for ask in turn]

    def unplaced(self, placed: Container[str]) -> tuple[int, ...]:
        """How many asks are left out: of those with a required node, then of each priority from the top."""
        left: Counter[str | int] = Counter()
        for ask in self.asks:
            if ask.id not in placed:
                left[self.kind_of[ask.id].rank] += 1
                left[REQUIRED] += bool(ask.required_node)
        return tuple(left[name] for name in self.classes)

    def key(self, draft: Draft) -> Key:
        return (*self.unplaced(draft.placements), *self.tariff.key(draft.rows))

    def tie_key(self, draft: Draft) -> Key:
        return (*self.tariff.tie_key(draft.rows), len(self.decision(draft).cancelled))

    def best(self, *drafts: Draft) -> Draft:
        return min(drafts, key=lambda d: (self.key(d), sum(self.age[key] for key in d.placements)))

    def oldest_first(self, draft: Draft) -> Draft:
        """The same plan, with each kind's places given to its oldest asks."""
        nodes: dict[Kind, list[int]] = {}
        for key, node in draft.placements.items():
            nodes.setdefault(self.kind_of[key], []).append(node)
        places = {
            a.id: node for kind in nodes for a, node in zip(kind.asks, sorted(nodes[kind]), strict=False)
        }
        return replace(draft, placements={ask.id: places[ask.id] for ask in self.asks if ask.id in places})

    def decision(self, draft: Draft) -> Decision:
        ledger = self.ledger
        placements = {key: ledger.nodes[node].id for key, node in draft.placements.items()}
        cancelled = {
            holder.id
            for key, node in placements.items()
            for holder in ledger.rivals(node, ledger.asks[key])
            if holder.id not in placements and may_cancel(ledger, ledger.asks[key], holder)
        }
        status: Status = "preempt" if draft.rows else "fits" if placements or not self.asks else "blocked"
        victims = tuple(ledger.columns.rows[row].id for row in draft.rows)
        return Decision(status, placements, victims, tuple(sorted(cancelled)))

    def is_legal(self, draft: Draft, *, whole_gangs: bool = True) -> bool:
        """A draft's victims are always whole gangs, but its asks may not be yet."""
        excused = self.waived if whole_gangs else self.waived | {Rule.GANG}
        return all(
            fault.rule in excused for fault in faults_in(self.ledger, self.question, self.decision(draft))
        )

    def without_gangs(self, draft: Draft, gangs: Container[Hashable]) -> Draft | None:
        """The draft less these gangs of asks and the victims on their nodes alone, if that is legal."""
        ledger = self.ledger
        kept = {key: node for key, node in draft.placements.items() if ledger.asks[key].gang_key not in gangs}
        rows = np.array(draft.rows, np.int64)
        units = ledger.columns.unit[rows]
        needed = np.isin(units, units[np.isin(ledger.node[rows], list(kept.values()))])
        rest = Draft(kept, tuple(rows[needed].tolist()))
        return rest if self.is_legal(rest) else None

    def rows_of_apps(self, apps: set[str]) -> list[int]:
        numbers, app = self.ledger.columns.apps
        running = [numbers[name] for name in apps if name in numbers]
        return np.flatnonzero(np.isin(app, running)).tolist() if running else []
