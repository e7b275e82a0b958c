"""The heuristics by name, and a user's own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module

from preemption_planner.comparison.user_command import EXEC, UserCommand
from preemption_planner.heuristics.protocol import Heuristic
from preemption_planner.heuristics.yarn.engine import Yarn
from preemption_planner.heuristics.yunikorn.engine import YuniKorn
from preemption_planner.heuristics.yunikorn.releases import PROPOSALS, RELEASES
from preemption_planner.models.decision import Decision
from preemption_planner.models.errors import InputError, PlannerError, quoted
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.plan import Objective, Plan
from preemption_planner.models.question import Question
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.planning.optimal import greedy_decision
from preemption_planner.planning.plan_builder import decision_in
from preemption_planner.planning.request import Request

UserHeuristic = Callable[[Snapshot, Question], Plan]
Options = Mapping[str, object]


@dataclass(frozen=True)
class Greedy:
    """The solver's greedy rule alone: legal, and often dearer than need be."""

    name = "greedy"
    shares_answers = True

    def answers(self, question: Question) -> bool:
        return True

    def decide(self, state: ClusterState, question: Question, objective: Objective) -> Decision:
        return greedy_decision(Request(state.without_terminating(), question, objective))


@dataclass(frozen=True, eq=False)
class UserFunction:
    """A function of a snapshot and a question that returns a `Plan`. It gets `options` as keywords."""

    name: str
    function: UserHeuristic
    options: Options
    shares_answers = False

    def answers(self, question: Question) -> bool:
        return True

    def decide(self, state: ClusterState, question: Question, objective: Objective) -> Decision:
        try:
            plan = self.function(state.snapshot(), question, **self.options)
        except PlannerError:
            raise
        except Exception as error:
            raise InputError(f"the heuristic {self.name} failed: {type(error).__name__}: {error}") from error
        if not isinstance(plan, Plan):
            raise InputError(f"the heuristic {self.name} returned {quoted(plan)}, not a Plan")
        return decision_in(plan)


_VARIANTS = (YuniKorn(f"yunikorn-{name}", release) for name, release in (RELEASES | PROPOSALS).items())
_PLAIN: tuple[Heuristic, ...] = (YuniKorn(), *_VARIANTS, Greedy())
WITHOUT_OPTIONS = {heuristic.name: heuristic for heuristic in _PLAIN}
WITH_OPTIONS: dict[str, Callable[[Options], Heuristic]] = {"yarn": Yarn}
NAMES = (*WITHOUT_OPTIONS, *WITH_OPTIONS)


def heuristic_for(choice: str | UserHeuristic, options: Options | None = None) -> Heuristic:
    """A built-in name, `module:function`, `exec:COMMAND`, or a function."""
    if isinstance(choice, str) and choice in WITH_OPTIONS:
        return WITH_OPTIONS[choice](options or {})
    if isinstance(choice, str) and choice in WITHOUT_OPTIONS:
        if options:
            raise InputError(f"the {choice} heuristic has no options, but got {quoted(next(iter(options)))}")
        return WITHOUT_OPTIONS[choice]
    if isinstance(choice, str) and choice.startswith(EXEC):
        return UserCommand(choice, options or {})
    name = choice if isinstance(choice, str) else getattr(choice, "__name__", "custom")
    # A function that happens to be called `greedy` is not ours.
    name = f"custom {name}" if name in NAMES else name
    return UserFunction(name, choice if callable(choice) else _imported(choice), dict(options or {}))


class _Unnamed(str):
    """A default that can be told from the same name, given on purpose."""


OWN_SCHEDULER: str = _Unnamed("yunikorn")


def own_scheduler(snapshot: Snapshot) -> str:
    return "yarn" if snapshot.yarn else "yunikorn"


def heuristic_on(
    snapshot: Snapshot, choice: str | UserHeuristic | None, options: Options | None = None
) -> Heuristic:
    """With no choice, the cluster's own scheduler."""
    return heuristic_for(
        own_scheduler(snapshot) if choice is None or choice is OWN_SCHEDULER else choice, options
    )


def with_options(
    choices: Sequence[str | UserHeuristic], options: Options
) -> list[tuple[str | UserHeuristic, Options]]:
    """The options go to every choice that has any. If none has, the first one refuses them."""
    takers = [choice for choice in choices if choice not in tuple(WITHOUT_OPTIONS)]
    return [(choice, options if choice in takers or not takers else {}) for choice in choices]


def _imported(path: object) -> UserHeuristic:
    module, _, name = str(path).partition(":")
    if not (module and name):
        raise InputError(
            f"there is no heuristic {quoted(path)}; choose from {', '.join(NAMES)}, "
            f"module:function or {EXEC}COMMAND"
        )
    try:
        function: UserHeuristic = getattr(import_module(module), name)
    except Exception as error:
        raise InputError(
            f"cannot load the heuristic {quoted(path)}: {type(error).__name__}: {error}"
        ) from error
    return function
