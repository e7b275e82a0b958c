"""What a loss costs, in one measure for all verdicts, so that causes and cases can be ranked."""

from preemption_planner.models.plan import Comparison, LostWork
from preemption_planner.reporting.results import LOSSES, Harm


def harm_of(comparison: Comparison) -> Harm:
    if comparison.verdict not in LOSSES:
        return Harm()
    theirs, best = comparison.heuristic_outcome, comparison.optimal_outcome
    if comparison.question.node is None and comparison.question.queue is None:
        unmet = max(0, best.started - theirs.started)
        # Victims that let nothing start died for nothing, however few they are.
        in_vain = comparison.verdict == "short" and not theirs.started
    else:
        unmet = int(comparison.verdict in ("missed", "short") and comparison.optimal.status == "preempt")
        in_vain = False
    due_victims, due_work = (0, LostWork()) if in_vain else (best.victims, best.lost_work)
    needless = max(0, theirs.victims - due_victims)
    return Harm(
        cost=max(1, needless + unmet),
        needless_victims=needless,
        unmet=unmet,
        lost_work=LostWork(
            core_hours=max(0, theirs.lost_work.core_hours - due_work.core_hours),
            gpu_hours=max(0, theirs.lost_work.gpu_hours - due_work.gpu_hours),
        ),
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
