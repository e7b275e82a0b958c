"""What one round of YARN's preemption monitor would do about some asks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from preemption_planner.heuristics.yarn.mapping import cluster_of
from preemption_planner.heuristics.yarn.monitor import run_round
from preemption_planner.heuristics.yarn.reasons import what_was_owed, why_nothing
from preemption_planner.heuristics.yarn.settings import Settings
from preemption_planner.heuristics.yarn.units import Units, units_of
from preemption_planner.heuristics.yunikorn.admission import (
    fitting_node,
    give_up,
    missing_headroom,
    settled_early,
)
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Ask
from preemption_planner.models.errors import InputError, quoted, suggestion
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.question import Question, asks_of
from preemption_planner.models.text import listed
from preemption_planner.models.validation import validate


def read_settings(options: Mapping[str, object]) -> Settings:
    return validate(Settings, options, "yarn options")


def decide(ledger: Ledger, question: Question, options: Mapping[str, object]) -> Decision:
    """No ask is placed: YARN promises the room that it frees to nobody."""
    settings = read_settings(options)
    if question.node is not None or question.queue is not None:
        what = "a node above its capacity" if question.queue is None else "a queue above its max"
        raise InputError(f"the yarn heuristic answers questions about asks, not about {what}")
    kind = settings.resource
    if kind not in ledger.capacity and "resource" in settings.model_fields_set:
        raise InputError(f"yarn options: no node has {quoted(kind)}{suggestion(kind, ledger.capacity)}")
    units, asks = units_of(ledger, kind), asks_of(ledger, question)
    demand = [
        a for a in asks if kind in a.resources and not (a.replaces_placeholder or a.over_application_limit)
    ]
    cluster = cluster_of(ledger, demand, settings, units)
    if not ledger.snapshot.preemption_enabled:
        decision = give_up("preemption-off", "preemption is switched off")
    elif not demand:
        decision = give_up("demand", f"no ask that may start wants {kind}, the one type that is looked at")
    else:
        result = run_round(cluster, settings)
        victims, cancelled = tuple(result.selection.chosen), tuple(c.id for c in result.selection.cancelled)
        if victims:
            decision = Decision(
                "preempt", {}, victims, cancelled, reason=what_was_owed(result, settings, units)
            )
        else:
            decision = give_up(
                *why_nothing(result, {ask.queue for ask in demand}, settings, units), cancelled
            )
    if not decision.victims and _any_fits(ledger.cancelling(decision.cancelled), asks):
        # Of many asks some may still be stuck, so the reason for evicting nothing is kept.
        stuck = decision if len(asks) > 1 else Decision("fits", cancelled=decision.cancelled)
        decision = replace(stuck, status="fits")
    return replace(decision, warnings=tuple(_warnings(ledger, settings, units, cluster.total)))


def _any_fits(ledger: Ledger, asks: Sequence[Ask]) -> bool:
    def fits(ask: Ask) -> bool:
        if early := settled_early(ledger, ask):
            return early.status == "fits"
        if missing_headroom(ledger, ask):
            return False
        if ask.required_node:
            return bool(ledger.has_room(ask.resources)[ledger.node_number[ask.required_node]])
        return fitting_node(ledger, ask) is not None

    return not asks or any(map(fits, asks))


def _warnings(ledger: Ledger, settings: Settings, units: Units, total: int) -> Iterator[str]:
    asked = {kind for ask in ledger.asks.values() for kind in ask.resources}
    if others := sorted({*ledger.columns.types, *asked} - {units.kind}):
        yield (
            f"the yarn heuristic works on one resource type, {units.kind}, and ignores {listed(others)}; "
            "its option `resource` chooses the type"
        )
    if settings.cluster_total is not None and units.read("cluster_total", settings.cluster_total) != total:
        yield f"cluster_total is not what the nodes add up to; their {units.say(total)} is used instead"
