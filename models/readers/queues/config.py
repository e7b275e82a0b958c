"""The structure of YuniKorn's `queues.yaml`. Like the scheduler, we refuse keys that it does not know."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, field_validator, model_validator

from preemption_planner.models.amounts import CPU, NOTHING, Amounts, parse_quantity
from preemption_planner.models.errors import quoted
from preemption_planner.models.fields import NO_LABELS, Labels, default
from preemption_planner.models.validation import Record

# YuniKorn calls cores `vcore`. To it `cpu` is some other type, which no pod ever requests.
MISNAMED_CPU = "cpu-not-vcore"
QUEUE_NAME = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")
_QUANTITY = re.compile(r"[0-9]+\s*(?:[kMGTPE]|[KMGTPE]i|(m))?")


def our_type(name: str) -> str:
    return {"vcore": CPU, "cpu": MISNAMED_CPU}.get(name, name)


def config_amounts(value: object) -> Amounts:
    """YuniKorn's quantities are a narrow part of Kubernetes': no signs, decimals or exponents."""
    if not isinstance(value, Mapping):
        raise ValueError(f"expected amounts such as {{vcore: 2, memory: 8Gi}}, not {quoted(value)}")
    amounts = {}
    for name, quantity in value.items():
        kind = our_type(str(name))
        match = _QUANTITY.fullmatch(str(quantity).strip())
        if not match or (match[1] and kind not in (CPU, MISNAMED_CPU)):
            raise ValueError(
                f"{quoted(name)}: YuniKorn refuses the quantity {quoted(quantity)}; write a whole number "
                "with an optional suffix, such as 1536Mi or 10G, or 1500m for vcore"
            )
        if match[1] and kind == MISNAMED_CPU:
            raise ValueError(f"YuniKorn refuses cpu: {quoted(quantity)}; its name for cores is vcore")
        amounts[kind] = parse_quantity(kind, match[0])
    return Amounts(sorted(amounts.items()))


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


ConfigAmounts = Annotated[Amounts, PlainValidator(config_amounts)]
Count = Annotated[int, Field(ge=0)]


class Section(Record):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, value: object) -> object:
        return {k: v for k, v in value.items() if v is not None} if isinstance(value, Mapping) else value


class Resources(Section):
    guaranteed: ConfigAmounts = NOTHING
    max: ConfigAmounts = NOTHING


class LimitConfig(Section):
    limit: str = ""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    maxresources: ConfigAmounts = NOTHING
    maxapplications: Count = 0


class Template(Section):
    """The settings that a configured queue and a child template have in common."""

    maxapplications: Count = 0
    properties: Labels = default(NO_LABELS)
    resources: Resources = Resources()


class QueueConfig(Template):
    name: str
    parent: bool = False
    adminacl: str = ""
    submitacl: str = ""
    childtemplate: Template = Template()
    limits: tuple[LimitConfig, ...] = ()
    queues: tuple["QueueConfig", ...] = ()

    @field_validator("name")
    @classmethod
    def _name(cls, name: str) -> str:
        if not QUEUE_NAME.fullmatch(name):
            raise ValueError(f"{quoted(name)} is not a queue name: up to 64 letters, digits and _ : # / @ -")
        return name.lower()


class Filter(Section):
    type: Annotated[Literal["", "allow", "deny"], BeforeValidator(_lower)] = ""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


class Rule(Section):
    name: Annotated[Literal["provided", "user", "fixed", "tag"], BeforeValidator(_lower)]
    create: bool = False
    value: str = ""
    filter: Filter = Filter()
    parent: "Rule | None" = None

    @model_validator(mode="after")
    def _has_value(self) -> Self:
        if self.name in ("fixed", "tag") and not self.value:
            raise ValueError(f"a {self.name} rule needs a value")
        return self


class PreemptionConfig(Section):
    enabled: bool = True
    quotapreemptionenabled: bool = False


class PartitionConfig(Section):
    name: str = "default"
    queues: Annotated[tuple[QueueConfig, ...], Field(min_length=1)]
    placementrules: tuple[Rule, ...] = ()
    limits: tuple[LimitConfig, ...] = ()
    preemption: PreemptionConfig = PreemptionConfig()
    nodesortpolicy: Any = None
    usergroupresolver: Any = None
    statedumpfilepath: Any = None


class SchedulerConfig(Section):
    partitions: Annotated[tuple[PartitionConfig, ...], Field(min_length=1)]
    checksum: Any = None


DEFAULT_CONFIG = SchedulerConfig(
    partitions=(
        PartitionConfig(
            queues=(QueueConfig(name="root", submitacl="*"),),
            placementrules=(Rule(name="tag", value="namespace", create=True),),
        ),
    )
)
