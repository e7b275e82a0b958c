"""What is being asked of a snapshot."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import model_serializer, model_validator

from preemption_planner.models.entries import Ask, Pod
from preemption_planner.models.errors import InputError, quoted, suggestion
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.overflow import overcommitted_nodes, overfull_queues
from preemption_planner.models.validation import Record, validate


class Question(Record):
    """Exactly one field is set. In a result, asks are named by id and `asks` is a list."""

    ask: str | None = None
    node: str | None = None
    queue: str | None = None
    asks: tuple[str, ...] | Literal["all"] | None = None

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("a question names exactly one of ask, node, queue and asks")
        return self

    @model_serializer
    def _stated(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in self
            if value is not None
        }


def pose(
    ledger: Ledger,
    ask: str | None = None,
    node: str | None = None,
    queue: str | None = None,
    asks: Sequence[str] | None = None,
) -> Question:
    """A question whose names are checked against the snapshot, with asks named by id."""
    if isinstance(asks, str) and asks != "all":
        raise InputError(f"asks is 'all' or a list of asks, not {quoted(asks)}")
    asked = validate(Question, {"ask": ask, "node": node, "queue": queue, "asks": asks})
    if asked.ask is not None:
        return Question(ask=find_ask(ledger, asked.ask).id)
    if asked.asks is not None:
        named = ledger.asks.keys() if asked.asks == "all" else {find_ask(ledger, n).id for n in asked.asks}
        return Question(asks=tuple(key for key in ledger.asks if key in named))
    what, known = ("queue", ledger.tree.number) if asked.node is None else ("node", ledger.node_number)
    name = asked.node or asked.queue or ""
    if name not in known:
        raise InputError(f"there is no {what} {quoted(name)}{suggestion(name, known)}")
    return asked


def _called(name: str, pods: Sequence[Pod]) -> list[Pod]:
    """By id, else by name, else by the name without its namespace."""
    return (
        [pod for pod in pods if pod.id == name]
        or [pod for pod in pods if pod.name == name]
        or [pod for pod in pods if pod.name and pod.name.partition("/")[2] == name]
    )


def find_pod(name: str, pods: Sequence[Pod], what: str, others: Sequence[Pod], otherwise: str) -> str:
    """The id of the one pod called `name`. `otherwise` describes it if it is among `others` instead."""
    found = _called(name, pods)
    if len(found) > 1:
        keys = ", ".join(sorted(f"{pod.id} ({pod.title})" for pod in found)[:4])
        raise InputError(f"{quoted(name)} names {len(found)} pods; give an id: {keys}")
    if found:
        return found[0].id
    if _called(name, others):
        raise InputError(f"{quoted(name)} is {otherwise}")
    raise InputError(f"there is no {what} {quoted(name)}{suggestion(name, [pod.title for pod in pods])}")


def find_ask(ledger: Ledger, name: str) -> Ask:
    if name not in ledger.asks:
        pending, running = ledger.snapshot.asks, ledger.snapshot.allocations
        name = find_pod(name, pending, "pending ask", running, "running already, not a pending ask")
    return ledger.asks[name]


def is_one_gang(asks: Sequence[Ask]) -> bool:
    return asks[0].gang is not None and len({ask.gang_key for ask in asks}) == 1


def asks_of(ledger: Ledger, question: Question) -> list[Ask]:
    """The asks that a posed question plans, oldest first: those named, and the rest of their gangs."""
    named = [ledger.asks[key] for key in ([question.ask] if question.ask else question.asks or ())]
    gangs = {ask.gang_key for ask in named if ask.gang}
    if not gangs:
        return named
    keys = {ask.id for ask in named}
    return [ask for ask in ledger.asks.values() if ask.id in keys or ask.gang_key in gangs]


def open_questions(ledger: Ledger) -> list[Question]:
    """Each pending ask, oldest first; each over-committed node; each queue above its `max`."""
    return [
        *(Question(ask=key) for key in ledger.asks),
        *(Question(node=node) for node in overcommitted_nodes(ledger)),
        *(Question(queue=path) for path in overfull_queues(ledger)),
    ]
