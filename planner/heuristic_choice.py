"""The heuristics by name, and a user's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module

from preemption_planner.heuristics.yarn import engine as yarn
from preemption_planner.heuristics.yunikorn import engine as yunikorn
from preemption_planner.models.decision import Decision
from preemption_planner.models.errors import InputError, PlannerError, quoted
from preemption_planner.models.plan import Plan
from preemption_planner.models.question import Question
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.optimal import Answer, greedy_decision, shared
from preemption_planner.request import Request
from preemption_planner.writeup import decision_in

UserHeuristic = Callable[[Snapshot, Question], Plan]

# These see only an ask's shape, so asks of one shape share their answer.
_BY_SHAPE: dict[str, Callable[[Request], Decision]] = {
    "yunikorn": lambda request: yunikorn.decide(request.ledger, request.question),
    "yunikorn-3501": lambda request: yunikorn.decide(
        request.ledger, request.question, counts_free_space=True
    ),
    "greedy": greedy_decision,
}
NAMES = (*_BY_SHAPE, "yarn")


@dataclass(frozen=True)
class Heuristic:
    name: str
    decide: Callable[[Request], Decision]

    @property
    def goes_by_shape(self) -> bool:
        return self.name in _BY_SHAPE

    def answers(self, question: Question) -> bool:
        """YARN's monitor only ever preempts for pending demand."""
        return self.name != "yarn" or (question.node is None and question.queue is None)


def heuristic_for(choice: str | UserHeuristic, options: Mapping[str, object] | None = None) -> Heuristic:
    """A built-in name, `module:function`, or a function. A function gets `options` as keywords."""
    settings = dict(options or {})
    if choice == "yarn":
        return Heuristic("yarn", lambda request: yarn.decide(request.ledger, request.question, settings))
    if isinstance(choice, str) and choice in _BY_SHAPE:
        if settings:
            raise InputError(f"the {choice} heuristic has no options, but got {quoted(next(iter(settings)))}")
        decide = _BY_SHAPE[choice]
        return Heuristic(
            choice, lambda request: shared(request, choice, lambda r: Answer(decide(r))).decision
        )
    function = choice if callable(choice) else _imported(choice)
    name = choice if isinstance(choice, str) else getattr(choice, "__name__", "custom")
    # A function that happens to be called `greedy` is not ours.
    name = f"custom {name}" if name in NAMES else name

    def call(request: Request) -> Decision:
        try:
            plan = function(request.ledger.snapshot, request.question, **settings)
        except PlannerError:
            raise
        except Exception as error:
            raise InputError(f"the heuristic {name} failed: {type(error).__name__}: {error}") from error
        if not isinstance(plan, Plan):
            raise InputError(f"the heuristic {name} returned {quoted(plan)}, not a Plan")
        return decision_in(plan)

    return Heuristic(name, call)


def _imported(path: object) -> UserHeuristic:
    module, _, name = str(path).partition(":")
    if not (module and name):
        raise InputError(
            f"there is no heuristic {quoted(path)}; choose from {', '.join(NAMES)} or module:function"
        )
    try:
        function: UserHeuristic = getattr(import_module(module), name)
    except Exception as error:
        raise InputError(
            f"cannot load the heuristic {quoted(path)}: {type(error).__name__}: {error}"
        ) from error
    return function
