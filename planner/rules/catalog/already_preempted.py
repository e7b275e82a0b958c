"""A pod is a victim only once: its room is promised to the ask that it was evicted for."""

from collections.abc import Hashable, Sequence

from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Subject
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import Shielded
from preemption_planner.rules.problem import Problem


class AlreadyPreemptedRule(SolverRule):
    def victim_key(self, state: ClusterState, row: int) -> Hashable:
        return bool(state.preempted[row])

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        return ~state.preempted

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        shielded = Shielded(problem, Rule.ALREADY_PREEMPTED)
        return f"{shielded.such_pods_are} being preempted already, and that room is promised"


RULE = AlreadyPreemptedRule()
