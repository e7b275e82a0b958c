"""Strict records, and one clear message when a document does not match them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)

from preemption_planner.models.amounts import FrozenMap
from preemption_planner.models.errors import InputError, quoted, suggestion


class Record(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


def _labels(value: object) -> FrozenMap[str]:
    if isinstance(value, FrozenMap):
        return value
    if not isinstance(value, Mapping) or not all(isinstance(v, str | int | float) for v in value.values()):
        raise ValueError(f"expected labels such as {{zone: a}}, not {quoted(value)}")
    return FrozenMap((str(k), str(v).lower() if isinstance(v, bool) else str(v)) for k, v in value.items())


NO_LABELS: FrozenMap[str] = FrozenMap()
Labels = Annotated[
    FrozenMap[str],
    PlainValidator(_labels),
    PlainSerializer(dict, return_type=dict[str, str]),
    WithJsonSchema({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}),
]
Name = Annotated[str, Field(min_length=1, max_length=4096)]
Priority = Annotated[int, Field(ge=-(2**31), lt=2**31)]

M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], document: object, source: str = "") -> M:
    """Build `model`, or raise one `InputError` that names the place and the cause."""
    try:
        return model.model_validate(document)
    except ValidationError as failure:
        # A misspelt key also makes the real one missing; the misspelling is the cause.
        error = min(failure.errors(include_url=False), key=lambda e: e["type"] != "extra_forbidden")
        steps = error["loc"]
        if error["type"] == "extra_forbidden":
            *path, key = steps
            cause = f"unknown key {quoted(key)}{suggestion(str(key), _keys_at(model, path))}"
            steps = tuple(path)
        elif error["type"] == "missing":
            steps, cause = steps[:-1], f"{quoted(steps[-1])} is missing"
        elif error["type"] == "value_error":
            cause = str(error["ctx"]["error"])
        else:
            expected = _EXPECTED.get(error["type"], error["msg"].removeprefix("Input "))
            cause = f"{expected}, not {quoted(error['input'])}"
        raise InputError(": ".join(filter(None, [source, _place(document, steps), cause]))) from None


_EXPECTED = {
    "model_type": "should be a mapping of keys to values",
    "tuple_type": "should be a list",
    "list_type": "should be a list",
}


def _place(document: Any, steps: Sequence[int | str]) -> str:
    text = ""
    for step in steps:
        try:
            document = document[step]
        except (LookupError, TypeError):
            document = None
        text += f"[{step}]" if isinstance(step, int) else f".{step}"
        if isinstance(step, int) and isinstance(document, Mapping):
            names = [document[key] for key in ("id", "path", "name") if key in document]
            text += f" ({quoted(names[0])})" if names else ""
    return text.removeprefix(".")


def _keys_at(model: type[BaseModel], path: Sequence[int | str]) -> list[str]:
    for step in path:
        if isinstance(step, str) and step in model.model_fields:
            model = next(_models_in(model.model_fields[step].annotation), model)
    return list(model.model_fields)


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
