"""The entries of a snapshot: queues, nodes, allocations, asks and budgets."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from preemption_planner.models.amounts import NOTHING, Quota, Size
from preemption_planner.models.constraints import AffinityTerm, Taint, Toleration
from preemption_planner.models.errors import quoted
from preemption_planner.models.times import Duration, Time
from preemption_planner.models.validation import NO_LABELS, Labels, Name, Priority, Record

MOST_PODS = 2_000_000
DEEPEST_QUEUE = 40
# Stands for a time that the file left out, until the snapshot fills it in.
UNSTATED = float("-inf")
ANONYMOUS = ""


def _queue_path(path: str) -> str:
    parts = path.split(".")
    if parts[0] != "root" or not all(parts):
        raise ValueError(f"{quoted(path)} is not a dotted path from root, such as root.prod")
    if len(parts) > DEEPEST_QUEUE:
        raise ValueError(f"queues nest {len(parts)} deep; the limit is {DEEPEST_QUEUE}")
    return path


def _no_default(schema: dict[str, object]) -> None:
    schema.pop("default", None)


FilledTime = Annotated[Time, Field(json_schema_extra=_no_default)]
Factor = Annotated[float, Field(gt=0, le=1e9)]


class Limit(Record):
    """What each named user, or each named group in total, may hold under a queue."""

    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    max: Quota = NOTHING


class UserSharing(Record):
    """YARN's division of a leaf between its users."""

    minimum_percent: Annotated[float, Field(gt=0, le=100)] = 100
    factor: Factor | Literal[-1] = 1.0
    weights: dict[str, Factor] = Field(default_factory=dict)
    order: Literal["userlimit_first", "priority_first"] = "userlimit_first"
    user_limit: Quota | None = None
    minimum_allocation: Size = NOTHING


class Queue(Record):
    """`preemption` and `preemption_delay` are None where the queue inherits them.

    `from_namespace` lists the limits that a namespace's annotations set, which no child template overrides.
    """

    path: Annotated[Name, AfterValidator(_queue_path)]
    guaranteed: Quota = NOTHING
    max: Quota = NOTHING
    preemption: Literal["default", "fence", "disabled"] | None = None
    preemption_delay: Duration | None = None
    priority_policy: Literal["default", "fence"] = "default"
    priority_offset: Priority = 0
    limits: tuple[Limit, ...] = ()
    user_sharing: UserSharing | None = None
    from_namespace: tuple[Literal["guaranteed", "max", "applications"], ...] = ()


class Node(Record):
    id: Name
    capacity: Size
    occupied: Size = NOTHING
    schedulable: bool = True
    labels: Labels = NO_LABELS
    taints: tuple[Taint, ...] = ()
    previous_capacity: Size | None = None


class Pod(Record):
    """What allocations and asks have in common."""

    id: Name
    name: Name | None = None
    app: Name
    queue: Name
    resources: Size
    user: str = ANONYMOUS
    groups: tuple[str, ...] = ()
    priority: Priority = 0
    created: FilledTime = UNSTATED
    count: Annotated[int, Field(ge=1, le=MOST_PODS)] = 1
    gang: Name | None = None
    labels: Labels = NO_LABELS

    @property
    def title(self) -> str:
        """What people call it."""
        return self.name or self.id

    @property
    def gang_key(self) -> tuple[str, str] | None:
        """Gang names such as `workers` recur, so a gang is one name within one application."""
        return (self.app, self.gang) if self.gang else None


class Allocation(Pod):
    node: Name
    originator: bool = False
    opt_out: bool = False
    pinned: bool = False
    preempted: bool = False
    won_by_preemption: bool = False
    execution: Literal["guaranteed", "opportunistic"] = "guaranteed"
    checkpointed: Time | None = None

    @property
    def working_since(self) -> float:
        return self.created if self.checkpointed is None else self.checkpointed


class Ask(Pod):
    """`warnings` is what a reader had to assume or ignore about this ask alone."""

    may_preempt: bool = True
    required_node: Name | None = None
    node_selector: Labels = NO_LABELS
    node_affinity: tuple[AffinityTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    reserved_node: Name | None = None
    triggered_preemption: bool = False
    replaces_placeholder: bool = False
    over_application_limit: bool = False
    warnings: tuple[str, ...] = ()

    def selects(self, node: Node) -> bool:
        """Whether the node matches the selector and, if there are any, one of the affinity terms."""
        return self.node_selector.items() <= node.labels.items() and (
            not self.node_affinity or any(term.matches(node.id, node.labels) for term in self.node_affinity)
        )

    def tolerates(self, node: Node) -> bool:
        return all(any(t.tolerates(taint) for t in self.tolerations) for taint in node.taints if taint.repels)


class Budget(Record):
    """At most `allowed` more of these allocations may be evicted."""

    name: Name
    allowed: Annotated[int, Field(ge=0, lt=2**31)]
    members: tuple[str, ...] = ()
