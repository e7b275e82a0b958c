"""`max_applications` in a CP-SAT model."""

from collections.abc import Callable, Sequence

from preemption_planner.solver.cpsat.lexicographic import Term
from preemption_planner.solver.cpsat.logic import Logic
from preemption_planner.solver.joint.problem import AskClass, JointProblem


def limit_applications(
    joint: JointProblem, logic: Logic, placed: Callable[[AskClass], Sequence[Term]]
) -> None:
    for left, applications in joint.application_slots:
        starts: list[Term] = []
        for classes in applications:
            counts = [count for each in classes for count in placed(each)]
            if classes[0].applications > 1:
                starts += counts
            elif not isinstance(flag := logic.flag(counts), bool):
                starts.append(Term(flag, 1))
        logic.require_at_most([(term, 1) for term in starts], left)
