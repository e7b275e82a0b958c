"""Which asks could start at best, going by sums alone: claims, limits, shares, maximums and total room.

Every legal plan passes these tests, so the answer bounds how many asks can be placed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from preemption_planner.models.amounts import Amounts
from preemption_planner.models.columns import Mask
from preemption_planner.models.entries import Ask
from preemption_planner.models.limits import Allowance, allowances
from preemption_planner.models.shares import owned_by, share_of
from preemption_planner.rules.cost import dominant_share
from preemption_planner.solver.clock import Clock
from preemption_planner.solver.lexicographic import Level, Term, minimise
from preemption_planner.together.brief import REQUIRED, Brief, Kind, keep_time
from preemption_planner.together.logic import Literal, Load, Logic

WORK = 1.0


@dataclass(frozen=True)
class Cut:
    """The placed asks' weights, by kind, add up to `most` at most."""

    weights: Mapping[Kind, int]
    most: int


class Admission:
    def __init__(self, brief: Brief) -> None:
        self.brief, self.ledger, self.logic = brief, brief.ledger, Logic()
        self.kinds, self.pool = brief.hopeful, brief.pool(brief.hopeful)
        self.placed = {kind: self.logic.count(len(kind.asks)) for kind in self.kinds}
        self.free = {kind: self.logic.count(len(kind.asks)) for kind in self.kinds}
        self._unstated = [self._gangs, self._room, self._claims, self._maximums, self._users]

    def is_roomy(self, asks: Sequence[Ask]) -> bool:
        """Whether each ask could have a node to itself, so that prices would rule nothing out."""
        return all(kind.nodes.sum() >= len(asks) for kind in {self.brief.kind_of[ask.id] for ask in asks})

    def best(self, cut: Cut | None, clock: Clock) -> tuple[list[Ask] | None, tuple[int, ...]]:
        """The most asks that pass, this cut and earlier ones too, and a lower bound on `Brief.unplaced`."""
        while self._unstated:
            keep_time(clock)
            self._unstated.pop()()
        if cut:
            self.logic.require_at_most([(self.placed[k], n) for k, n in cut.weights.items()], cut.most)
        levels = []
        for name in self.brief.classes:
            kinds = [
                k for k in self.brief.kinds if (k.ask.required_node if name == REQUIRED else k.rank == name)
            ]
            asks = sum(len(kind.asks) for kind in kinds)
            levels.append(Level(asks - sum(self.placed[k].var for k in kinds if k in self.placed), asks))
        # Among equals, smaller asks are likelier to find room.
        by_size = sorted(self.kinds, key=lambda kind: dominant_share(self.ledger, kind.ask.resources))
        bulk = Level(
            sum(n * self.placed[kind].var for n, kind in enumerate(by_size)),
            len(by_size) * len(self.brief.asks),
        )
        solved = minimise(self.logic.model.clone(), [*levels, bulk], clock, work=WORK, thorough=True)
        bound = (*solved.floor, *[0] * len(levels))[: len(levels)]
        passed = {ask.id for kind, count in self.placed.items() for ask in kind.asks[: solved[count.var]]}
        return None if solved.values is None else [a for a in self.brief.line if a.id in passed], bound

    def _load(self, counts: Mapping[Kind, Term], kinds: Iterable[Kind], name: str) -> Load:
        return [(counts[kind], kind.ask.resources.get(name, 0)) for kind in kinds]

    def _freeable(self, among: Mask, name: str) -> int:
        return int(self.ledger.columns.size(name)[self.pool & among].sum())

    def _under(self, path: str) -> list[Kind]:
        return [kind for kind in self.kinds if self.ledger.tree.is_under(kind.ask.queue, path)]

    def _gangs(self) -> None:
        for members in self.brief.gangs.values():
            starts = self.logic.model.new_bool_var("")
            for kind in (kind for kind in members if kind in self.placed):
                self.logic.model.add(self.placed[kind].var == len(kind.asks) * starts)

    def _room(self) -> None:
        ledger, by_size = self.ledger, dict[Amounts, list[Kind]]()
        for kind in self.kinds:
            by_size.setdefault(kind.ask.resources, []).append(kind)
            self.logic.model.add(self.free[kind].var <= self.placed[kind].var)
        roomy = np.zeros(len(ledger.nodes), np.bool_)
        for kinds in by_size.values():
            size, nodes = kinds[0].ask.resources, np.logical_or.reduce([kind.nodes for kind in kinds])
            copies = [np.maximum(ledger.free(name), 0) // amount for name, amount in size.items()]
            fitting = np.minimum.reduce([nodes * len(self.brief.asks), *copies])
            self.logic.require_at_most([(self.free[kind], 1) for kind in kinds], int(fitting.sum()))
            roomy |= fitting > 0
        nodes = np.logical_or.reduce([kind.nodes for kind in self.kinds])
        for name in sorted({name for kind in self.kinds for name in kind.ask.resources}):
            free = np.maximum(ledger.free(name), 0)
            room = int(free[nodes].sum()) + self._freeable(nodes[ledger.node], name)
            self.logic.require_at_most(self._load(self.free, self.kinds, name), int(free[roomy].sum()))
            self.logic.require_at_most(self._load(self.placed, self.kinds, name), room)

    def _claims(self) -> None:
        for kind in self.kinds:
            claim, right = kind.standing.claim, kind.armed
            if right and (kind.ask.required_node or kind.standing.sharing):
                continue
            names = [name for name in kind.ask.resources if claim and name in claim.guaranteed]
            within = right and self.logic.all_of(self._within(claim.path, n) for n in names if claim)
            all_free = self.logic.at_most([(self.placed[kind], 1), (self.free[kind], -1)], 0)
            self.logic.imply(True, [within, all_free])

    def _within(self, path: str, name: str) -> Literal:
        room = self.ledger.tree[path].guaranteed[name] - self.ledger.usage[path].get(name, 0)
        return self.logic.once(
            (path, name), lambda: self.logic.at_most(self._load(self.placed, self._under(path), name), room)
        )

    def _maximums(self) -> None:
        ledger = self.ledger
        for path in sorted({q.path for k in self.kinds for q in ledger.tree.chain(k.ask.queue) if q.max}):
            for name, most in ledger.tree[path].max.items():
                room = most - ledger.held[path].get(name, 0) + self._freeable(ledger.under(path), name)
                self.logic.require_at_most(self._load(self.placed, self._under(path), name), max(room, 0))

    def _users(self) -> None:
        ledger = self.ledger
        limited, sharing = dict[Allowance, list[Kind]](), dict[tuple[str, str], list[Kind]]()
        for kind in self.kinds:
            for allowance in allowances(ledger, kind.ask):
                if allowance.covers(ledger, kind.ask):
                    limited.setdefault(allowance, []).append(kind)
            if kind.standing.sharing:
                sharing.setdefault((kind.ask.queue, kind.ask.user), []).append(kind)
        for allowance, kinds in limited.items():
            held = allowance.held(ledger)
            for name, most in allowance.limit.max.items():
                self.logic.require_at_most(
                    self._load(self.placed, kinds, name), max(most - held.get(name, 0), 0)
                )
        for (leaf, user), kinds in sharing.items():
            usage, own = kinds[0].standing.user_usage[user], ledger.under(leaf) & owned_by(ledger, user)
            for name, share in share_of(ledger, leaf, user).items():
                load = self._load(self.placed, kinds, name)
                first = 0 if usage else max(amount for _, amount in load)
                self.logic.require_at_most(
                    load, max(share - usage.get(name, 0) + self._freeable(own, name), first)
                )
