"""One question put to one snapshot, with its settings checked."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast, get_args

from preemption_planner.checker.check import has_its_room
from preemption_planner.models.entries import Ask
from preemption_planner.models.errors import InputError, quoted
from preemption_planner.models.ledger import Ledger, ledger_of
from preemption_planner.models.likeness import ask_shape
from preemption_planner.models.plan import Objective
from preemption_planner.models.question import Question, asks_of, find_pod
from preemption_planner.models.rewind import rewind
from preemption_planner.models.snapshot import Snapshot


@dataclass(frozen=True)
class Request:
    """`spared` are ids of allocations that the planner must leave alone."""

    ledger: Ledger
    question: Question
    objective: Objective = "victims"
    time_limit: float = 10
    spared: tuple[str, ...] = ()

    @cached_property
    def asks(self) -> list[Ask]:
        return asks_of(self.ledger, self.question)

    @cached_property
    def waiting(self) -> list[Ask]:
        """The asks that need a node: those whose room no placeholder holds."""
        return [ask for ask in self.asks if not has_its_room(ask)]

    @property
    def is_about_asks(self) -> bool:
        return self.question.node is None and self.question.queue is None

    @property
    def together(self) -> bool:
        return len(self.waiting) > 1

    @property
    def single(self) -> Question:
        """The question with one waiting ask at most, as `problem_of` takes it."""
        return Question(ask=self.waiting[0].id) if self.waiting else self.question

    @property
    def spared_rows(self) -> list[int]:
        row_of = self.ledger.columns.row_of
        return [row_of[key] for key in self.spared if key in row_of]

    @cached_property
    def likeness(self) -> Hashable:
        """Equal for requests that have one answer, up to the id of a lone ask."""
        subject: Hashable = tuple(ask.id for ask in self.asks) if self.is_about_asks else self.question
        if len(self.asks) == 1:
            subject = ask_shape(self.ledger, self.asks[0])
        return subject, self.objective, self.time_limit, self.spared


def ledger_for(snapshot: Snapshot) -> Ledger:
    if not isinstance(snapshot, Snapshot):
        raise InputError(f"expected a snapshot from load(), not {quoted(snapshot)}")
    return ledger_of(snapshot)


def rewound(ledger: Ledger) -> Ledger:
    return ledger.remember("rewound", lambda: ledger_of(rewind(ledger.snapshot)))


def request_for(
    ledger: Ledger, question: Question, objective: str, time_limit: float, spare: Sequence[str] = ()
) -> Request:
    return requests_for(ledger, [question], objective, time_limit, spare)[0]


def requests_for(
    ledger: Ledger,
    questions: Iterable[Question],
    objective: str,
    time_limit: float,
    spare: Sequence[str] = (),
) -> list[Request]:
    if objective not in get_args(Objective):
        raise InputError(
            f"there is no objective {quoted(objective)}; choose from {', '.join(get_args(Objective))}"
        )
    if not isinstance(time_limit, int | float) or not 0 <= time_limit <= math.inf:
        raise InputError(f"the time limit is a number of seconds, not {quoted(time_limit)}")
    snapshot = ledger.snapshot
    spared = {
        find_pod(
            name, snapshot.allocations, "running pod", snapshot.asks, "pending, so it cannot be a victim"
        )
        for name in ([spare] if isinstance(spare, str) else spare)
    }
    settings = cast(Objective, objective), time_limit, tuple(sorted(spared))
    return [Request(ledger, question, *settings) for question in questions]
