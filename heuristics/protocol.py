"""What every heuristic offers."""

from typing import Protocol

from preemption_planner.models.decision import Decision
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.plan import Objective
from preemption_planner.models.question import Question


class Heuristic(Protocol):
    """A scheduler's way of choosing victims. Equal heuristics decide alike."""

    @property
    def name(self) -> str: ...

    @property
    def shares_answers(self) -> bool:
        """Whether asks that the rules cannot tell apart get the same decision from it."""

    def answers(self, question: Question) -> bool: ...

    def decide(self, state: ClusterState, question: Question, objective: Objective) -> Decision:
        """It leaves the state as it is. The decision's `trace` is all that causes get to see of its work."""
