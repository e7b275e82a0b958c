"""What a loss costs, in one measure for all verdicts, so that causes and cases can be ranked."""

from preemption_planner.models.plan import Comparison, LostWork, Plan
from preemption_planner.reporting.results import LOSSES, Harm


def harm_of(comparison: Comparison) -> Harm:
    if comparison.verdict not in LOSSES:
        return Harm()
    theirs, best = comparison.heuristic_outcome, comparison.optimal_outcome
    if comparison.question.node is None and comparison.question.queue is None:
        unmet = max(0, best.started - theirs.started)
    else:
        unmet = int(comparison.verdict in ("missed", "short") and comparison.optimal.status == "preempt")
    due_victims, due_work = (0, LostWork()) if is_in_vain(comparison) else (best.victims, best.lost_work)
    needless = max(0, theirs.victims - due_victims)
    return Harm(
        cost=max(1, needless + unmet),
        needless_victims=needless,
        unmet=unmet,
        lost_work=work_beyond(theirs.lost_work, due_work),
    )


def is_in_vain(both: Comparison) -> bool:
    """Victims that let nothing start died for nothing, however few they are."""
    is_about_asks = both.question.node is None and both.question.queue is None
    return is_about_asks and both.verdict == "short" and not both.heuristic_outcome.started


def lost(plan: Plan) -> list[str]:
    """The ids of the pods that a plan is charged for."""
    return [victim.id for victim in (*plan.victims, *plan.collateral) if not victim.terminating]


def work_beyond(work: LostWork, due: LostWork) -> LostWork:
    return LostWork(
        core_hours=max(0, work.core_hours - due.core_hours), gpu_hours=max(0, work.gpu_hours - due.gpu_hours)
    )


def work_sum(left: LostWork, right: LostWork) -> LostWork:
    return LostWork(core_hours=left.core_hours + right.core_hours, gpu_hours=left.gpu_hours + right.gpu_hours)


def harm_sum(left: Harm, right: Harm) -> Harm:
    return Harm(
        cost=left.cost + right.cost,
        needless_victims=left.needless_victims + right.needless_victims,
        unmet=left.unmet + right.unmet,
        lost_work=work_sum(left.lost_work, right.lost_work),
    )


def gravity(harm: Harm) -> tuple[int, float, float]:
    return harm.cost, harm.lost_work.gpu_hours, harm.lost_work.core_hours
