"""Field types that are read as one type and may be given as another, such as quantities for exact amounts."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema

from preemption_planner.models.amounts import FrozenMap
from preemption_planner.models.errors import quoted

T = TypeVar("T")
Given = TypeVar("Given")


class Accepts(Generic[T, Given]):
    """To pydantic this is just `T`. To a type checker it is a descriptor, so that both sides are typed."""

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> T: ...
        def __set__(self, instance: object, value: Given) -> None: ...
    else:

        def __class_getitem__(cls, types: tuple[type, type]) -> type:
            return types[0]


def default(value: object) -> Any:
    """The default of an `Accepts` field."""
    return value


Quantities = Mapping[str, str | int | float]
Many = Accepts[tuple[T, ...], Iterable[T]]
Name = Annotated[str, Field(min_length=1, max_length=4096)]
Priority = Annotated[int, Field(ge=-(2**31), lt=2**31)]


def _labels(value: object) -> FrozenMap[str]:
    if isinstance(value, FrozenMap):
        return value
    if not isinstance(value, Mapping) or not all(isinstance(v, str | int | float) for v in value.values()):
        raise ValueError(f"expected labels such as {{zone: a}}, not {quoted(value)}")
    return FrozenMap((str(k), str(v).lower() if isinstance(v, bool) else str(v)) for k, v in value.items())


NO_LABELS: FrozenMap[str] = FrozenMap()
_Labels = Annotated[
    FrozenMap[str],
    PlainValidator(_labels),
    PlainSerializer(dict, return_type=dict[str, str]),
    WithJsonSchema({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}),
]
Labels = Accepts[_Labels, Mapping[str, str]]
