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


class Policy(Protocol):
    """What YuniKorn's cycle asks for a node and victims, each time that it would try to preempt."""

    @property
    def shares_answers(self) -> bool:
        """Whether it declines alike for asks that differ only in name, age and application."""

    @property
    def needs_claim(self) -> bool:
        """Whether it declines any ask that would pass its leaf's own guarantee, or is under none."""

    def choose(self, state: ClusterState, question: Question) -> Decision:
        """The question is one ask, or a queue above its max. With no victims, it declines."""
