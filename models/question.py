"""What is being asked of a snapshot."""

from typing import Any, Literal, Self

from pydantic import model_serializer, model_validator

from preemption_planner.models.validation import Record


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
