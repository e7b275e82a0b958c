"""What one round of YARN's preemption monitor would do about some asks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from preemption_planner.heuristics.yarn.mapping import cluster_of
from preemption_planner.heuristics.yarn.monitor import run_round
from preemption_planner.heuristics.yarn.reasons import what_was_owed, why_nothing
from preemption_planner.heuristics.yarn.settings import Settings
from preemption_planner.heuristics.yarn.trace import MonitorRound
from preemption_planner.heuristics.yarn.units import Units, units_of
from preemption_planner.heuristics.yunikorn.admission import fitting_node, missing_headroom, settled_early
from preemption_planner.models.decision import Decision, give_up
from preemption_planner.models.entries import Ask
from preemption_planner.models.errors import InputError, quoted, suggestion
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.plan import Objective
from preemption_planner.models.policy.application_limits import is_held_back
from preemption_planner.models.policy.questions import asks_of
from preemption_planner.models.question import Question
from preemption_planner.models.text import listed
from preemption_planner.models.validation import validate


def read_settings(options: Mapping[str, object]) -> Settings:
    return validate(Settings, options, "yarn options")


class Yarn:
    name = "yarn"
    # An application's demand depends on its name and its place among the others.
    shares_answers = False

    def __init__(self, options: Mapping[str, object]) -> None:
        self.settings = read_settings(options)

    def answers(self, question: Question) -> bool:
        """The monitor only ever preempts for pending demand."""
        return question.node is None and question.queue is None

    def decide(self, state: ClusterState, question: Question, objective: Objective = "victims") -> Decision:
        if not self.answers(question):
            what = "a node above its capacity" if question.queue is None else "a queue above its max"
            raise InputError(f"the yarn heuristic answers questions about asks, not about {what}")
        return _one_round(state, question, self.settings)


def _one_round(state: ClusterState, question: Question, settings: Settings) -> Decision:
    """No ask is placed: YARN promises the room that it frees to nobody."""
    kind = settings.resource
    if kind not in state.capacity and "resource" in settings.model_fields_set:
        raise InputError(f"yarn options: no node has {quoted(kind)}{suggestion(kind, state.capacity)}")
    units, asks = units_of(state, kind), asks_of(state, question)
    demand = [
        a
        for a in asks
        if kind in a.resources and not (a.replaces_placeholder or a.rejected or is_held_back(state, a))
    ]
    cluster = cluster_of(state, demand, settings, units)
    if not state.source.preemption_enabled:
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
    if not decision.victims and _any_fits(state.after(cancelled=decision.cancelled), asks):
        # Of many asks some may still be stuck, so the reason for evicting nothing is kept.
        stuck = decision if len(asks) > 1 else Decision("fits", cancelled=decision.cancelled)
        decision = replace(stuck, status="fits")
    step = MonitorRound(
        bool(decision.victims) or decision.gave_up_at in ("round-budget", "containers", "in-queue")
    )
    return replace(decision, warnings=tuple(_warnings(state, settings, units, cluster.total))).after(step)


def _any_fits(state: ClusterState, asks: Sequence[Ask]) -> bool:
    def fits(ask: Ask) -> bool:
        if early := settled_early(state, ask):
            return early.status == "fits"
        if missing_headroom(state, ask):
            return False
        if ask.required_node:
            return bool(state.has_room(ask.resources)[state.node_number[ask.required_node]])
        return fitting_node(state, ask) is not None

    return not asks or any(map(fits, asks))


def _warnings(state: ClusterState, settings: Settings, units: Units, total: int) -> Iterator[str]:
    asked = {kind for ask in state.asks.values() for kind in ask.resources}
    if others := sorted({*state.table.types, *asked} - {units.kind}):
        yield (
            f"the yarn heuristic works on one resource type, {units.kind}, and ignores {listed(others)}; "
            "its option `resource` chooses the type"
        )
    if settings.cluster_total is not None and units.read("cluster_total", settings.cluster_total) != total:
        yield f"cluster_total is not what the nodes add up to; their {units.say(total)} is used instead"
