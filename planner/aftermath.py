"""What can really start once a heuristic's victims are gone, and whether any legal plan has those victims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from preemption_planner.checker.check import faults_in
from preemption_planner.checker.victims import fault
from preemption_planner.models.decision import Decision
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.plan import Fault
from preemption_planner.models.scope import may_cancel
from preemption_planner.optimal import brief_for
from preemption_planner.request import Request
from preemption_planner.rules.names import Rule
from preemption_planner.solver.clock import Clock
from preemption_planner.together.brief import Brief, Draft
from preemption_planner.together.model import improve
from preemption_planner.together.scope import given_victims
from preemption_planner.together.search import Together

SPACE = (Rule.ROOM, Rule.QUEUE_MAX)
MOST_NODES_TRIED = 64


@dataclass(frozen=True)
class Aftermath:
    """`placements` are the asks that can start. `settled` is false if time ran out while finding them."""

    placements: Mapping[str, str]
    faults: Sequence[Fault]
    short: bool
    settled: bool = True


def lacks_space(faults: Sequence[Fault]) -> bool:
    return any(found.rule in SPACE for found in faults)


def aftermath_of(request: Request, decision: Decision) -> Aftermath:
    """`decision.victims` includes gang-mates."""
    if request.together:
        return _of_many(request, decision)
    if request.waiting and not decision.placements and (decision.victims or decision.status == "fits"):
        after = _on_any_node(request, decision)
        # Beside asks that placeholders hold room for, `fits` says nothing about this one.
        unclaimed = after.faults and not decision.victims and len(request.asks) > 1
        return Aftermath({}, [], short=True) if unclaimed else after
    faults = faults_in(request.ledger, request.question, decision)
    return Aftermath({} if lacks_space(faults) else decision.placements, faults, lacks_space(faults))


def _on_any_node(request: Request, decision: Decision) -> Aftermath:
    """The heuristic names no node, as YARN does not, so the ask gets the one that is kindest to it."""
    ledger, ask = request.ledger, request.waiting[0]
    roomy = ledger.settling(decision.victims, {}).has_room(ask.resources)
    nodes = [
        ledger.nodes[number].id
        for number in np.flatnonzero(roomy & (ledger.usable(ask) | bool(ask.required_node)))
    ]
    nodes = [node for node in nodes if ask.required_node in (None, node)]
    if not nodes:
        return Aftermath({}, [fault(Rule.ROOM, f"no node would have room for {ask.title}")], short=True)
    trials = []
    for node in sorted(nodes, key=lambda name: name in ledger.reservations)[:MOST_NODES_TRIED]:
        lost = [holder.id for holder in ledger.rivals(node, ask) if may_cancel(ledger, ask, holder)]
        trial = replace(decision, placements={ask.id: node}, cancelled=(*decision.cancelled, *lost))
        trials.append(aftermath_of(request, trial))
        if not trials[-1].faults:
            break
    return min(trials, key=lambda trial: (trial.short, len(trial.faults)))


def _most_that_start(request: Request, decision: Decision, clock: Clock) -> Together:
    return Together(Brief(_after(request, decision), request.waiting, None, may_evict=False), clock).run()


def _can_start(request: Request, decision: Decision, placements: Mapping[str, str]) -> bool:
    return not faults_in(_after(request, decision), request.question, Decision("fits", placements))


def _after(request: Request, decision: Decision) -> Ledger:
    return request.ledger.settling(decision.victims, {}).cancelling(decision.cancelled)


def _of_many(request: Request, decision: Decision) -> Aftermath:
    ledger, brief = request.ledger, brief_for(request)
    waiting = {ask.id for ask in request.waiting}
    own = {key: node for key, node in decision.placements.items() if key in waiting}
    faults = faults_in(ledger, request.question, decision)
    if not faults and len(own) == len(waiting):
        return Aftermath(own, [], short=False)
    clock = Clock(max(request.time_limit / 2, 1))
    most = _most_that_start(request, decision, clock.part(0.5))
    starts = most.brief.decision(most.draft).placements
    # The most urgent asks can be fewer than its own, which start all the same.
    outdone = len(starts) >= len(own) and (faults or brief.unplaced(starts) < brief.unplaced(own))
    if not outdone and (not faults or _can_start(request, decision, own)):
        starts = own
    if not decision.victims:
        return Aftermath(starts, [], short=False, settled=most.proven)
    # Evictions are in vain if fewer start than it placed or, where it places none, than could anyway.
    expected = (
        len(own) or len(_most_that_start(request, Decision("fits"), clock.part(0.3)).draft.placements) + 1
    )
    if len(starts) < expected:
        in_vain = fault(
            Rule.ROOM, f"only {len(starts)} of the {len(waiting)} asks can start once the victims are gone"
        )
        return Aftermath(starts, [in_vain, *(faults if own else ())], short=True, settled=most.proven)
    as_started = replace(
        decision, placements=starts, cancelled=(*decision.cancelled, *_cancelled(brief, starts))
    )
    faults_as_started = faults_in(ledger, request.question, as_started)
    if not faults_as_started:
        return Aftermath(starts, [], short=False, settled=most.proven)
    legal, settled = _legal_use(brief, decision, [*own.values(), *starts.values()], clock)
    if own and not faults:
        return Aftermath(min(own, legal, key=brief.unplaced), [], short=False, settled=settled)
    if len(legal) >= max(len(own), 1):
        return Aftermath(legal, [], short=False, settled=settled)
    return Aftermath(starts, faults_as_started, short=False, settled=settled)


def _cancelled(brief: Brief, placements: Mapping[str, str]) -> tuple[str, ...]:
    return brief.decision(
        Draft({key: brief.ledger.node_number[n] for key, n in placements.items()})
    ).cancelled


def _legal_use(
    brief: Brief, decision: Decision, used: Sequence[str], clock: Clock
) -> tuple[Mapping[str, str], bool]:
    """The most asks that a legal plan with exactly these victims places, and whether that is certain."""
    ledger = brief.ledger
    if not all(
        key in ledger.columns.row_of and ledger.live[ledger.columns.row_of[key]] for key in decision.victims
    ):
        return {}, True
    rows = sorted({ledger.columns.row_of[key] for key in decision.victims})
    after = ledger.settling(decision.victims, {})
    nodes = np.logical_or.reduce([after.has_room(kind.ask.resources) for kind in brief.kinds])
    nodes[[ledger.node_number[node] for node in used if node in ledger.node_number]] = True
    found = improve(brief, given_victims(brief, rows, nodes), None, clock)
    return brief.decision(found.draft or Draft()).placements, found.finished
