"""No protected queue is taken below its guarantee."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial

from preemption_planner.models.entries import Queue
from preemption_planner.models.index.arrays import Mask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import under_guarantee
from preemption_planner.models.policy.overcommit import queue_excess
from preemption_planner.models.rule_names import Rule
from preemption_planner.models.snapshot import lineage
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.constraints import Subject, is_ordinary
from preemption_planner.rules.floors import Floor, floor_of, within_floors
from preemption_planner.rules.phrases import Shielded, first_three, of_its, slack_of
from preemption_planner.rules.problem import Problem


class GuaranteeFloorRule(SolverRule):
    ask_fields = ("queue", "resources", "required_node")
    victim_fields = ("queue", "resources")
    limits_totals = True

    def floors(self, state: ClusterState, subject: Subject) -> Iterable[Floor]:
        return _floors(state, subject).values()

    def victims(self, state: ClusterState, subject: Subject) -> Mask | None:
        return _could_go_alone(state, subject) if _floors(state, subject) else None

    def sentence(self, problem: Problem, conflicting: Sequence[Floor]) -> str:
        if not conflicting:
            shielded, floors = (
                Shielded(problem, Rule.GUARANTEE_FLOOR, after_others=True),
                problem.queue_floors,
            )
            paths = Counter(path for pod in shielded.some for path in lineage(pod.queue) if path in floors)
            conflicting = [floors[path] for path, _ in paths.most_common()]
        return first_three(conflicting, partial(_describe, problem))


def _key(state: ClusterState, subject: Subject) -> tuple[ClusterState, Hashable]:
    if is_ordinary(subject):
        return state, (subject.queue, *subject.resources)
    return state, subject.path if isinstance(subject, Queue) else None


@cached(256, _key)
def _floors(state: ClusterState, subject: Subject) -> dict[str, Floor]:
    tree, wanted, protected = state.tree, dict[str, int](), list[str]()
    if is_ordinary(subject):
        wanted = subject.resources
        protected = [p for p in tree.paths if tree[p].guaranteed and not tree.is_under(subject.queue, p)]
    elif isinstance(subject, Queue):
        wanted = queue_excess(state, subject.path)
        protected = [p for p in tree.subtree(subject.path) if tree[p].guaranteed.keys() & wanted]
    return {path: floor_of(Rule.GUARANTEE_FLOOR, under_guarantee(state, path), wanted) for path in protected}


@cached(32, _key)
def _could_go_alone(state: ClusterState, subject: Subject) -> Mask:
    return within_floors(state, _floors(state, subject))


def _describe(problem: Problem, floor: Floor) -> str:
    if floor.slack:
        return f"{floor.name} may lose only {slack_of(floor)} before it reaches its guarantee"
    room, asked = (
        under_guarantee(problem.state, floor.name),
        [*problem.kinds, *(d.kind for d in problem.demands)],
    )
    if wanted := [kind for kind in room.limit if kind in asked]:
        return f"{floor.name} uses only {of_its(room.used, room.limit, wanted, 'guaranteed')}"
    return f"the guarantee of {floor.name} names none of the wanted types, which shields it altogether"


RULE = GuaranteeFloorRule()
