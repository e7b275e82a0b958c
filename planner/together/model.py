"""The exact CP-SAT model of many asks, over any scope."""

import math
from dataclasses import dataclass

from preemption_planner.models.scope import may_cancel
from preemption_planner.rules.cost import Key, padded
from preemption_planner.solver.clock import Clock
from preemption_planner.solver.lexicographic import Level, minimise
from preemption_planner.solver.model import whole_levels
from preemption_planner.solver.objective import cost_levels
from preemption_planner.together.brief import REQUIRED, Brief, Draft
from preemption_planner.together.capacity import constrain_whole_plan
from preemption_planner.together.rights import RightsModel
from preemption_planner.together.scope import Scope
from preemption_planner.together.variables import Variables


@dataclass(frozen=True)
class Improvement:
    """`finished` means that nothing in the scope ranks above `draft`. `bound` is on `Brief.key`."""

    draft: Draft | None
    finished: bool
    bound: Key = ()


def improve(
    brief: Brief,
    scope: Scope,
    start: Draft | None,
    clock: Clock,
    *,
    work: float = math.inf,
    ties: bool = False,
) -> Improvement:
    """The best draft in a scope that is no worse than `start`. With `ties`, `start` is known to be best."""
    tariff = brief.tariff
    try:
        v = Variables(brief, scope, tariff.levels + (tariff.ties if ties else ()), clock)
        constrain_whole_plan(v)
        RightsModel(v).constrain()
    except TimeoutError:
        return Improvement(None, False)
    model = v.logic.model
    levels = [_unplaced(v, name) for name in brief.classes]
    levels += [part for name in tariff.levels for part in cost_levels(model, tariff, name, v.batches)]
    whole = len(brief.classes) + whole_levels(tariff.levels)
    ceiling = [int(figure) for figure in brief.key(start)[:whole]] if start else []
    # Leading levels that are at their least already are constraints, which saves a solve each.
    least = [*brief.unplaced({ask.id for kind in brief.hopeful for ask in kind.asks}), *[0] * whole]
    settled = next((n for n, figure in enumerate(ceiling) if figure > least[n] and not ties), len(ceiling))
    for level, figure in zip(levels[:settled], ceiling, strict=False):
        model.add(level.expr <= figure)
    if ties:
        levels.append(_youth(v))
        levels += [part for name in tariff.ties for part in cost_levels(model, tariff, name, v.batches)]
        levels.append(_cancellations(v))
    if start:
        v.start_from(start)
    solved = minimise(model, levels[settled:], clock, work=work, ceiling=ceiling[settled:], thorough=True)
    floor = [*ceiling[:settled], *solved.floor, *[0] * whole][:whole]
    bound = (*floor[: len(brief.classes)], *padded(tariff.levels, floor[len(brief.classes) :]))
    return Improvement(None if solved.values is None else v.draft(solved), solved.finished, bound)


def _unplaced(v: Variables, name: str | int) -> Level:
    kinds = [
        kind for kind in v.of_kind if (kind.ask.required_node if name == REQUIRED else kind.rank == name)
    ]
    asks = sum(len(kind.asks) for kind in kinds)
    return Level(asks - sum(place.placed.var for kind in kinds for place in v.of_kind[kind]), asks)


def _youth(v: Variables) -> Level:
    """The summed places in line of the asks that start. Each kind starts its oldest first."""
    model, starts = v.logic.model, []
    for kind, places in v.of_kind.items():
        own = [(model.new_bool_var(""), v.brief.age[ask.id]) for ask in kind.asks]
        model.add(sum(flag for flag, _ in own) == sum(place.placed.var for place in places))
        starts += own
    return Level(sum(flag * age for flag, age in starts), sum(age for _, age in starts))


def _cancellations(v: Variables) -> Level:
    """The reservations on nodes that get an ask, unless their holders start or keep them."""
    lost = []
    for node, holders in v.ledger.reservations.items():
        there = v.on_node.get(v.ledger.node_number[node], ())
        for holder in holders:
            takers = [place.placed for place in there if may_cancel(v.ledger, place.kind.ask, holder)]
            own = v.of_kind[v.brief.kind_of[holder.id]] if holder.id in v.brief.kind_of else []
            lost.append(v.logic.model.new_bool_var(""))
            v.logic.imply(v.logic.flag(takers), [lost[-1], v.logic.flag([place.placed for place in own])])
    return Level(sum(lost), len(lost))
