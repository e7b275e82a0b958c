"""From a bare decision to a plan that people and programs can read."""

from collections.abc import Sequence
from typing import Any

from preemption_planner.models.amounts import CPU, gpus
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Allocation
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.plan import Cancellation, Cost, LostWork, Plan, Victim
from preemption_planner.models.snapshot import HOUR
from preemption_planner.request import Request
from preemption_planner.rules.cost import Tariff, dominant_share, seconds_lost


def as_victims(allocations: Sequence[Allocation]) -> list[Victim]:
    return [Victim.model_validate(allocation, from_attributes=True) for allocation in allocations]


def running(ledger: Ledger, keys: Sequence[str]) -> list[Allocation]:
    """The allocations with these ids, by node and name. The checker reports ids that have none."""
    found = filter(None, map(ledger.allocation, dict.fromkeys(keys)))
    return sorted(found, key=lambda allocation: (allocation.node, allocation.title, allocation.id))


def cost_of(ledger: Ledger, victims: Sequence[Allocation]) -> Cost:
    sizes = {id(victim.resources): victim.resources for victim in victims}
    share_of = {key: float(dominant_share(ledger, size)) for key, size in sizes.items()}
    shares = [share_of[id(victim.resources)] for victim in victims]
    rows = [ledger.columns.row_of[victim.id] for victim in victims if victim.id in ledger.columns.row_of]
    return Cost(
        over_budget=Tariff(ledger, None).budgets.overrun(rows),
        opt_out=sum(victim.opt_out for victim in victims),
        originators=sum(victim.originator for victim in victims),
        won_by_preemption=sum(victim.won_by_preemption for victim in victims),
        victims=len(victims),
        lost_work=sum(share * seconds_lost(ledger, v) for share, v in zip(shares, victims, strict=True)),
        top_priority=max((victim.priority for victim in victims), default=None),
        apps=len({victim.app for victim in victims}),
        resources=sum(shares),
    )


def lost_work_of(ledger: Ledger, victims: Sequence[Allocation]) -> LostWork:
    hours = [(victim.resources, seconds_lost(ledger, victim) / HOUR) for victim in victims]
    return LostWork(
        core_hours=sum(size.get(CPU, 0) / 1000 * lost for size, lost in hours),
        gpu_hours=sum(gpus(size) * lost for size, lost in hours),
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
