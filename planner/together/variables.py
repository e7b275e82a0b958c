"""The counts that a many-ask model chooses: asks by kind and node, victims by batch."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from preemption_planner.models.entries import Allocation
from preemption_planner.rules.names import Rule
from preemption_planner.solver.clock import Clock
from preemption_planner.solver.lexicographic import Solved, Term, hint
from preemption_planner.solver.objective import Batch, price_tag
from preemption_planner.together.brief import Brief, Draft, Kind, keep_time
from preemption_planner.together.logic import Load, Logic
from preemption_planner.together.scope import Scope


@dataclass(frozen=True)
class Place:
    """How many asks of a kind go on a node, and how many of those are free or preempting."""

    kind: Kind
    node: int
    placed: Term
    free: Term | None
    preempting: Term | None


@dataclass(frozen=True)
class Loss:
    """One member of a batch's units."""

    row: int
    victim: Allocation
    count: Term


def asked(places: Iterable[Place], kind: str) -> Load:
    return [(place.placed, place.kind.ask.resources.get(kind, 0)) for place in places]


def freed(losses: Iterable[Loss], kind: str) -> Load:
    return [(loss.count, loss.victim.resources.get(kind, 0)) for loss in losses]


class Variables:
    def __init__(self, brief: Brief, scope: Scope, levels: Sequence[str], clock: Clock) -> None:
        self.brief, self.ledger, self.clock, self.logic = brief, brief.ledger, clock, Logic()
        self.units: list[list[int]] = []
        self.batches = [
            *self._batches(scope.fixed_units, levels, fixed=True),
            *self._batches(scope.open_units, levels, fixed=False),
        ]
        self.lost_on: dict[int, list[Loss]] = {}
        self.lost_under: dict[str, list[Loss]] = {}
        for batch in self.batches:
            for row in batch.rows:
                loss = Loss(row, self.ledger.columns.rows[row], batch.count)
                self.lost_on.setdefault(int(self.ledger.node[row]), []).append(loss)
                for queue in self.ledger.tree.chain(loss.victim.queue):
                    self.lost_under.setdefault(queue.path, []).append(loss)
        self.places = [
            *(self._place(kind, node, count, count) for (kind, node), count in scope.fixed_asks.items()),
            *(self._place(kind, node, 0, len(kind.asks)) for kind, node in scope.places),
        ]
        self.of_kind: dict[Kind, list[Place]] = {kind: [] for kind in brief.kinds}
        self.on_node: dict[int, list[Place]] = {}
        self.under: dict[str, list[Place]] = {}
        for place in self.places:
            self.of_kind[place.kind].append(place)
            self.on_node.setdefault(place.node, []).append(place)
            for queue in self.ledger.tree.chain(place.kind.ask.queue):
                self.under.setdefault(queue.path, []).append(place)

    def keep_time(self) -> None:
        keep_time(self.clock)

    def _batches(self, units: Sequence[list[int]], levels: Sequence[str], *, fixed: bool) -> list[Batch]:
        tariff, columns = self.brief.tariff, self.ledger.columns
        alike: dict[Hashable, list[int]] = {}
        for rows in sorted(units, key=lambda rows: -columns.working_since[rows[0]]):
            self.keep_time()
            a = columns.rows[rows[0]]
            budgets = tuple(tariff.budgets.of_row.get(rows[0], ()))
            likeness = (
                a.node,
                a.queue,
                a.app,
                a.user,
                a.resources,
                a.priority,
                a.originator,
                a.pinned,
                budgets,
            )
            key = (likeness if len(rows) == 1 else rows[0], a.preempted, price_tag(tariff, levels, rows))
            alike.setdefault(key, []).append(len(self.units))
            self.units.append(rows)
        return [
            Batch(numbers, self.units[numbers[0]], self.logic.count(len(numbers), len(numbers) * fixed))
            for numbers in alike.values()
        ]

    def _place(self, kind: Kind, node: int, least: int, top: int) -> Place:
        self.keep_time()
        size = kind.ask.resources
        roomless = Rule.ROOM in self.brief.waived
        capacity, room = self.ledger.nodes[node].capacity, self.ledger.free_on(node, size)
        top = max(
            least, min([top, *(capacity.get(name, 0) // n for name, n in size.items() if not roomless)])
        )
        fits = max(0, min([top, *(room[name] // n for name, n in size.items() if not roomless)]))
        placed = self.logic.count(top, least)
        if not kind.armed:
            return Place(kind, node, placed, placed, None)
        if not fits:
            return Place(kind, node, placed, None, placed)
        free, preempting = self.logic.count(fits), self.logic.count(top)
        self.logic.model.add(free.var + preempting.var == placed.var)
        return Place(kind, node, placed, free, preempting)

    def start_from(self, draft: Draft) -> None:
        counts = Counter((self.brief.kind_of[key], node) for key, node in draft.placements.items())
        taken = set(draft.rows)
        values = {place.placed.var.index: counts[place.kind, place.node] for place in self.places}
        values |= {b.count.var.index: sum(self.units[u][0] in taken for u in b.units) for b in self.batches}
        hint(self.logic.model, values)

    def draft(self, solved: Solved) -> Draft:
        placements: dict[str, int] = {}
        for kind, places in self.of_kind.items():
            nodes = [place.node for place in places for _ in range(solved[place.placed.var])]
            placements |= {ask.id: node for ask, node in zip(kind.asks, nodes, strict=False)}
        taken = (unit for batch in self.batches for unit in batch.units[: solved[batch.count.var]])
        return Draft(placements, tuple(row for unit in taken for row in self.units[unit]))
