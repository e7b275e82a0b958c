"""Whether any legal plan exists, which is all that the search for reasons and remedies asks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from preemption_planner.models.rule_names import NONE_WAIVED, Waived
from preemption_planner.planning.request import Request
from preemption_planner.rules.cost import CostFunction
from preemption_planner.rules.eligibility import problem_of
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.problem import JointProblem
from preemption_planner.solver.joint.search import JointSearch
from preemption_planner.solver.single.search import Search

T = TypeVar("T")
# One hard trial may take this much of the time, and gets a little even when none is left.
SHARE_OF_TIME, LEAST_SECONDS = 0.1, 0.25
# However short the limit, a search gets the time for this many hard trials.
FEWEST_TRIALS = 8


class Oracle:
    """`unsure` is set once a trial has run out of time."""

    def __init__(self, seconds: float, least: float = LEAST_SECONDS) -> None:
        self.deadline, self.unsure, self._least = Deadline(seconds), False, least
        self._patience = Deadline(max(seconds, FEWEST_TRIALS * least))

    def gives_up(self) -> bool:
        """Whether a search that can do without more trials should."""
        self.unsure |= self._patience.expired
        return self._patience.expired

    def has_plan(self, request: Request, waived: Waived = NONE_WAIVED) -> bool | None:
        """None if time ran out first."""
        if request.is_about_asks and not request.waiting:
            return True
        deadline = Deadline(max(self.deadline.left * SHARE_OF_TIME, self._least))
        if request.together:
            many = JointSearch(
                JointProblem(request.state, request.waiting, None, waived=waived), deadline
            ).run()
            found, proven = bool(many.assignment.placements), many.proven
        else:
            problem = problem_of(request.state, request.single, waived)
            one = Search(problem, CostFunction(request.state, None), deadline).run()
            found, proven = one.best is not None, one.proven
        self.unsure |= not (found or proven)
        return found if found or proven else None


def irreducible(items: Sequence[T], enough: Callable[[list[T]], bool], kept: Sequence[T] = ()) -> list[T]:
    """Items that are enough beside `kept`, and of which none can be left out. Earlier ones are preferred.

    All of them together must be enough, and `kept` alone must not. Halving needs few trials.
    """
    if len(items) < 2:
        return list(items)
    early, late = items[: len(items) // 2], items[len(items) // 2 :]
    if enough([*kept, *early]):
        return irreducible(early, enough, kept)
    needed = irreducible(late, enough, [*kept, *early])
    if enough([*kept, *needed]):
        return needed
    return [*irreducible(early, enough, [*kept, *needed]), *needed]
