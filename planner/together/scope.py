"""Which choices a model may make: all of them, or those of a neighbourhood with the rest held fixed."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from preemption_planner.models.amounts import beyond, total
from preemption_planner.models.columns import Mask
from preemption_planner.models.shares import owned_by
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import whole_gangs
from preemption_planner.together.brief import Brief, Draft, Kind

# Victims on other nodes that a neighbourhood may use to make room under a queue's max.
MOST_REMOTE = 150


@dataclass(frozen=True)
class Scope:
    """Counts of asks that must stay, and places where more may go, by kind and node number.

    A unit is the rows of one allocation or of a whole gang.
    """

    fixed_asks: dict[tuple[Kind, int], int]
    places: list[tuple[Kind, int]]
    fixed_units: list[list[int]]
    open_units: list[list[int]]

    @property
    def size(self) -> int:
        return len(self.places) + len(self.open_units)


def units_of(brief: Brief, rows: Collection[int]) -> list[list[int]]:
    """The units that these rows belong to, with all their live members."""
    ledger = brief.ledger
    units: dict[int, list[int]] = {}
    for row in sorted(rows):
        key = None if Rule.GANG in brief.waived else ledger.columns.rows[row].gang_key
        members = [mate for mate in ledger.columns.gangs[key] if ledger.live[mate]] if key else []
        units.setdefault((members or [row])[0], members or [row])
    return list(units.values())


def _remote(brief: Brief, kind: Kind, asked: dict[str, dict[str, int]]) -> Mask:
    """Allocations that could count for a kind from any node, if all asks were placed."""
    ledger, ask = brief.ledger, kind.ask
    reach = np.zeros(len(ledger.columns), np.bool_)
    if kind.standing.sharing:
        reach |= ledger.under(ask.queue) & owned_by(ledger, ask.user)
    for queue in () if ask.required_node else ledger.tree.chain(ask.queue):
        if beyond(queue.max, ledger.held[queue.path], asked[queue.path]).keys() & ask.resources.keys():
            reach |= ledger.under(queue.path)
    return reach


def _candidates(brief: Brief, kinds: Sequence[Kind], nodes: Mask) -> tuple[Mask, Mask]:
    """What the kinds could take on these nodes, and from anywhere."""
    ledger = brief.ledger
    asked: dict[str, dict[str, int]] = {}
    for kind in brief.kinds:
        size = {name: amount * len(kind.asks) for name, amount in kind.ask.resources.items()}
        for queue in ledger.tree.chain(kind.ask.queue):
            asked[queue.path] = total([asked.get(queue.path, {}), size])
    local, remote = np.zeros((2, len(ledger.columns)), np.bool_)
    for kind in (kind for kind in kinds if kind.armed):
        takeable = kind.takeable & ledger.columns.has_any(kind.ask.resources)
        if ledger.columns.gangs and Rule.GANG not in brief.waived:
            takeable &= whole_gangs(ledger, ledger.live & ~kind.takeable)
        local |= takeable & (nodes & kind.nodes)[ledger.node]
        remote |= takeable & _remote(brief, kind, asked)
    return local, remote


def _places(kinds: Sequence[Kind], nodes: Mask) -> list[tuple[Kind, int]]:
    return [(kind, node) for kind in kinds for node in np.flatnonzero(kind.nodes & nodes).tolist()]


def everything(brief: Brief, largest: int) -> Scope | None:
    """None if it would be larger than `largest`."""
    if sum(int(kind.nodes.sum()) for kind in brief.hopeful) > largest:
        return None
    nodes = np.ones(len(brief.ledger.nodes), np.bool_)
    rows = np.flatnonzero(np.logical_or(*_candidates(brief, brief.hopeful, nodes)))
    if Rule.GANG not in brief.waived:
        rows = rows[np.unique(brief.ledger.columns.unit[rows], return_index=True)[1]]
    if len(rows) > largest:
        return None
    return Scope({}, _places(brief.hopeful, nodes), [], units_of(brief, rows.tolist()))


def given_victims(brief: Brief, rows: Collection[int], nodes: Mask) -> Scope:
    return Scope({}, _places(brief.hopeful, nodes), units_of(brief, rows), [])


def neighbourhood(
    brief: Brief, draft: Draft, nodes: Mask, waiting: Sequence[Kind], rng: np.random.Generator
) -> Scope:
    """Reopen all that a draft does on some nodes, for the asks there and some that it leaves out."""
    ledger = brief.ledger
    fixed = Counter((brief.kind_of[key], node) for key, node in draft.placements.items() if not nodes[node])
    moving = (brief.kind_of[key] for key, node in draft.placements.items() if nodes[node])
    kinds = list(dict.fromkeys([*moving, *waiting]))
    local, remote = _candidates(brief, kinds, nodes)
    held = {node for _, node in fixed}
    kept = [unit for unit in units_of(brief, draft.rows) if all(ledger.node[row] in held for row in unit)]
    rows = {*np.flatnonzero(local).tolist(), *draft.rows}
    if len(far := np.flatnonzero(remote & ~local)):
        largeness = brief.tariff.column("resources")[far] * rng.uniform(0.5, 1, len(far))
        rows.update(far[np.argsort(-largeness)[:MOST_REMOTE]].tolist())
    rows.difference_update(row for unit in kept for row in unit)
    return Scope(dict(fixed), _places(kinds, nodes), kept, units_of(brief, rows))
