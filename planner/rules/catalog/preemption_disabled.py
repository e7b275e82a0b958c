"""A queue with `preemption: disabled` gives no victims to ordinary asks."""

from collections.abc import Sequence

import numpy as np

from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.queue_tree import QueueTree
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.models.text import listed
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Subject, is_ordinary
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.phrases import Shielded
from preemption_planner.rules.problem import Problem


class PreemptionDisabledRule(SolverRule):
    ask_fields = ("required_node",)
    victim_fields = ("queue",)

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        return _enabled(state) if is_ordinary(subject) else None

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        shielded = Shielded(problem, Rule.PREEMPTION_DISABLED)
        queues = sorted({problem.state.tree.disabled_by(pod.queue) or "" for pod in shielded.some})
        return f"preemption is disabled on {listed(queues)}, which shields {shielded.pods}"


@cached(1)
def _enabled(state: ClusterState) -> Mask | None:
    enabled = _enabled_queues(state.tree)
    return None if enabled.all() else enabled[state.leaf]


@cached(1)
def _enabled_queues(tree: QueueTree) -> Mask:
    return np.array([not tree.disabled_by(path) for path in tree.paths])


RULE = PreemptionDisabledRule()
