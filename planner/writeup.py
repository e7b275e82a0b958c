"""From a bare decision to a plan that people and programs can read."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from preemption_planner.models.amounts import CPU, Amounts, gpus
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Allocation
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.plan import Cancellation, Cost, LostWork, Plan, Victim
from preemption_planner.models.snapshot import HOUR
from preemption_planner.request import Request
from preemption_planner.rules.cost import Tariff, rough_share, seconds_lost

_VICTIMS = TypeAdapter(list[Victim])


def as_victims(allocations: Sequence[Allocation]) -> list[Victim]:
    return _VICTIMS.validate_python(allocations, from_attributes=True)


def running(ledger: Ledger, keys: Sequence[str]) -> list[Allocation]:
    """The allocations with these ids, by node and name. The checker reports ids that have none."""
    found = filter(None, map(ledger.allocation, dict.fromkeys(keys)))
    return sorted(found, key=lambda allocation: (allocation.node, allocation.title, allocation.id))


def _by_size(ledger: Ledger, victims: Sequence[Allocation]) -> list[tuple[Amounts, int, int]]:
    """Each size, its count of victims and the seconds that they lose. Sizes repeat, and are slow to price."""
    alike: dict[int, list[Allocation]] = {}
    for victim in victims:
        alike.setdefault(id(victim.resources), []).append(victim)
    return [
        (pods[0].resources, len(pods), sum(seconds_lost(ledger, p) for p in pods)) for pods in alike.values()
    ]


def cost_of(ledger: Ledger, victims: Sequence[Allocation]) -> Cost:
    shares = [(rough_share(ledger, size), count, lost) for size, count, lost in _by_size(ledger, victims)]
    rows = [ledger.columns.row_of[victim.id] for victim in victims if victim.id in ledger.columns.row_of]
    return Cost(
        over_budget=Tariff(ledger, None).budgets.overrun(rows),
        opt_out=sum(victim.opt_out for victim in victims),
        originators=sum(victim.originator for victim in victims),
        won_by_preemption=sum(victim.won_by_preemption for victim in victims),
        victims=len(victims),
        lost_work=math.fsum(share * lost for share, _, lost in shares),
        top_priority=max((victim.priority for victim in victims), default=None),
        apps=len({victim.app for victim in victims}),
        resources=math.fsum(share * count for share, count, _ in shares),
    )


def lost_work_of(ledger: Ledger, victims: Sequence[Allocation]) -> LostWork:
    sizes = _by_size(ledger, victims)
    return LostWork(
        core_hours=sum(size.get(CPU, 0) * lost for size, _, lost in sizes) / (1000 * HOUR),
        gpu_hours=math.fsum(gpus(size) * lost for size, _, lost in sizes) / HOUR,
    )


def write_up(
    request: Request, decision: Decision, planner: str, collateral: Sequence[str] = (), **extra: Any
) -> Plan:
    ledger = request.ledger
    chosen, mates = running(ledger, decision.victims), running(ledger, collateral)
    dead = [*chosen, *mates]
    losers = [ledger.asks[key] for key in sorted(decision.cancelled) if key in ledger.asks]
    started = decision.placements.keys() if decision.placements or decision.status != "fits" else ledger.asks
    return Plan(
        question=request.question,
        status=decision.status,
        planner=planner,
        objective=request.objective,
        placements=dict(decision.placements),
        unplaced=[ask.id for ask in request.waiting if ask.id not in started],
        victims=as_victims(chosen),
        collateral=as_victims(mates),
        cancelled=[
            Cancellation(ask=ask.id, node=ask.reserved_node or "", won_by_preemption=ask.triggered_preemption)
            for ask in losers
        ],
        cost=cost_of(ledger, dead),
        lost_work=lost_work_of(ledger, dead),
        apps_hit=sorted({victim.app for victim in dead}),
        gangs_broken=sorted({f"{victim.app}/{victim.gang}" for victim in dead if victim.gang}),
        gave_up_at=decision.gave_up_at,
        reason=decision.reason,
        warnings=warnings_of(request, decision.warnings),
        **extra,
    )


def warnings_of(request: Request, own: Sequence[str] = ()) -> list[str]:
    about_asks = (warning for ask in request.asks for warning in ask.warnings)
    return list(dict.fromkeys([*request.ledger.snapshot.warnings, *about_asks, *own]))


def decision_in(plan: Plan) -> Decision:
    return Decision(
        plan.status,
        plan.placements,
        tuple(victim.id for victim in (*plan.victims, *plan.collateral)),
        tuple(cancellation.ask for cancellation in plan.cancelled),
        plan.gave_up_at,
        plan.reason,
        tuple(plan.warnings),
    )
