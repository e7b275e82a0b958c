"""What a rule can tell the solvers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.rules.constraints import Quota, Subject
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem


class SolverRule(ABC):
    """One rule, as the solvers and the explanations see it. It overrides the methods that it needs.

    `ask_fields` and `victim_fields` name what it reads of a pod. Pods that agree in what every rule reads
    are interchangeable: they share answers, and become one count in a model. A waived rule is not called.
    """

    ask_fields: tuple[str, ...] = ()
    victim_fields: tuple[str, ...] = ()
    # Its `victims` are those that could go alone; whether they can go together is up to its floors.
    limits_totals = False

    def ask_key(self, state: ClusterState, ask: Ask) -> Hashable:
        """Equal for asks that the rule cannot tell apart. Override it if different values can be alike."""
        return tuple([getattr(ask, name) for name in self.ask_fields])

    def joint_key(self, state: ClusterState, ask: Ask) -> Hashable:
        """What else tells asks apart when several are planned together."""
        return None

    def victim_key(self, state: ClusterState, row: int) -> Hashable:
        """What the rule reads about an allocation, other than its fields."""
        return None

    def blocks(self, state: ClusterState, ask: Ask) -> bool:
        """Whether the ask cannot start, whoever is evicted."""
        return False

    def denies_preemption(self, state: ClusterState, ask: Ask) -> bool:
        """Whether the ask may only use room that is free."""
        return False

    def nodes(self, state: ClusterState, ask: Ask) -> Mask | None:
        """The nodes that it leaves to an ask that requires none, or None for all."""
        return None

    def quotas(self, state: ClusterState, ask: Ask) -> Iterable[Quota]:
        return ()

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        """By row, the allocations that it lets go, or None for all. Gang-mates must pass too."""
        return None

    def floors(self, state: ClusterState, subject: Subject) -> Iterable[Floor]:
        return ()

    @abstractmethod
    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        """How it blocks a question. `conflicting` are those of its floors that are known to be the cause.

        Interchangeable asks share a sentence, so it does not name the ask.
        """
