"""The rules that a many-ask plan must meet as a whole."""

from collections.abc import Sequence

from preemption_planner.models.limits import Allowance, allowances
from preemption_planner.models.shares import share_of
from preemption_planner.rules.names import Rule
from preemption_planner.together.logic import Literal, Load, negated
from preemption_planner.together.variables import Loss, Place, Variables, asked, freed


def constrain_whole_plan(v: Variables) -> None:
    _each_ask_once(v)
    _own_applications(v)
    for rule, constrain in (
        (Rule.ROOM, _room),
        (Rule.QUEUE_MAX, _queue_maximums),
        (Rule.USER_LIMIT, _user_limits),
        (Rule.USER_SHARE, _user_shares),
        (Rule.RESERVATION, _reservations),
    ):
        v.keep_time()
        if rule not in v.brief.waived:
            constrain(v)


def _types(places: Sequence[Place]) -> list[str]:
    return sorted({kind for place in places for kind in place.kind.ask.resources})


def _when_asked(v: Variables, load: Load, room: int) -> Literal:
    """A limit that is passed already binds only a plan that asks for that type."""
    return room >= 0 or v.logic.flag([term for term, amount in load if amount])


def _fit(v: Variables, places: Sequence[Place], losses: Sequence[Loss], kind: str, room: int) -> None:
    """All the asks fit with the victims gone, and the free ones fit with none gone."""
    v.keep_time()
    load = asked(places, kind)
    v.logic.require_at_most([*load, *negated(freed(losses, kind))], room, _when_asked(v, load, room))
    free = [(place.free, place.kind.ask.resources.get(kind, 0)) for place in places if place.free]
    v.logic.require_at_most(free, max(room, 0))


def _each_ask_once(v: Variables) -> None:
    model = v.logic.model
    starts = {key: model.new_bool_var("") for key in v.brief.gangs}
    for kind, places in v.of_kind.items():
        placed = sum(place.placed.var for place in places)
        if kind.ask.gang_key in starts:
            model.add(len(kind.asks) * starts[kind.ask.gang_key] == placed)
        elif places:
            model.add(placed <= len(kind.asks))


def _room(v: Variables) -> None:
    for node, places in v.on_node.items():
        for kind, room in v.ledger.free_on(node, _types(places)).items():
            _fit(v, places, v.lost_on.get(node, ()), kind, room)


def _queue_maximums(v: Variables) -> None:
    for path, places in v.under.items():
        for kind, most in v.ledger.tree[path].max.items():
            _fit(v, places, v.lost_under.get(path, ()), kind, most - v.ledger.held[path].get(kind, 0))


def _user_limits(v: Variables) -> None:
    bound: dict[Allowance, list[Place]] = {}
    for kind, places in v.of_kind.items():
        for allowance in allowances(v.ledger, kind.ask):
            bound.setdefault(allowance, []).extend(places)
    for allowance, places in bound.items():
        held = allowance.held(v.ledger)
        covered = [p for kind, own in v.of_kind.items() if allowance.covers(v.ledger, kind.ask) for p in own]
        for name, most in allowance.limit.max.items():
            # A group's total can include users whom the limit does not bind.
            binds = len(covered) == len(places) and most >= held.get(name, 0)
            when = binds or v.logic.flag([term for term, amount in asked(places, name) if amount])
            v.logic.require_at_most(asked(covered, name), most - held.get(name, 0), when)


def share_places(v: Variables, leaf: str, user: str) -> list[Place]:
    return [p for p in v.under.get(leaf, ()) if p.kind.standing.sharing and p.kind.ask.user == user]


def _user_shares(v: Variables) -> None:
    sharers = {
        (k.ask.queue, k.ask.user): k for k, places in v.of_kind.items() if places and k.standing.sharing
    }
    for (leaf, user), kind in sharers.items():
        places, usage = share_places(v, leaf, user), kind.standing.user_usage[user]
        losses = [loss for loss in v.lost_under.get(leaf, ()) if loss.victim.user == user]
        several: Literal = True
        if not usage:
            # A user who holds nothing may always start one ask.
            several = v.logic.model.new_bool_var("")
            v.logic.imply(True, [several, v.logic.at_most([(place.placed, 1) for place in places], 1)])
        for name, share in share_of(v.ledger, leaf, user).items():
            load, room = asked(places, name), share - usage.get(name, 0)
            when = _when_asked(v, load, room) if usage else several
            v.logic.require_at_most([*load, *negated(freed(losses, name))], room, when)


def _reservations(v: Variables) -> None:
    for place in v.places if v.ledger.reservations else ():
        for holder in place.kind.in_the_way(v.ledger.nodes[place.node].id):
            released = v.logic.flag([own.placed for own in v.of_kind[v.brief.kind_of[holder.id]]])
            v.logic.imply(v.logic.flag([place.placed]), [released])


def _own_applications(v: Variables) -> None:
    if len(v.brief.asks) == 1 or Rule.OWN_APPLICATION in v.brief.waived:
        return
    lost: dict[str, list[Loss]] = {}
    for loss in v.lost_under.get("root", ()):
        lost.setdefault(loss.victim.app, []).append(loss)
    for kind, places in v.of_kind.items():
        if kind.ask.app in lost:
            starts = v.logic.flag([place.placed for place in places])
            v.logic.require_at_most([(loss.count, 1) for loss in lost[kind.ask.app]], 0, starts)
