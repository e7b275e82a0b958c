"""`generate`: seeded cases of a family."""

from collections.abc import Iterator
from random import Random
from typing import Any

from preemption_planner.datasets.alibaba import Trace
from preemption_planner.datasets.synthetic.cluster import Cluster
from preemption_planner.datasets.synthetic.families import FAMILIES
from preemption_planner.models.errors import InputError, quoted
from preemption_planner.models.readers.text.documents import Location

TRACE = "alibaba"
NAMES = (*FAMILIES, TRACE)
MOST_NODES = 50_000


def generate(
    family: str, *, count: int = 100, seed: int = 0, nodes: int | None = None, trace: Location | None = None
) -> Iterator[dict[str, Any]]:
    """Cases with `name`, `family`, `question` and `snapshot`, made one at a time.

    A case depends on the family, the seed, `nodes` and its own number, and not on `count`.
    `nodes` is 6 by default. The family `alibaba` takes 20 from the trace in the folder `trace`.
    """
    if family not in NAMES:
        raise InputError(f"there is no family {quoted(family)}; choose from {', '.join(NAMES)}")
    if family == TRACE and trace is None:
        raise InputError("the alibaba family needs --trace, the folder of cluster-trace-gpu-v2023")
    if family != TRACE and trace is not None:
        raise InputError(f"the {family} family is synthetic and reads no trace")
    node_count = (20 if family == TRACE else 6) if nodes is None else nodes
    if not isinstance(node_count, int) or not 1 <= node_count <= MOST_NODES:
        raise InputError(f"nodes is a number from 1 to {MOST_NODES:,}, not {quoted(nodes)}")
    if not isinstance(count, int) or count < 1:
        raise InputError(f"count is a number from 1 up, not {quoted(count)}")
    build = FAMILIES[family] if trace is None else Trace(trace).sample

    def case(number: int) -> dict[str, Any]:
        cluster = Cluster(Random(f"{family}/{seed}/{number}"))
        question = build(cluster, node_count)
        name = f"{family}-{seed}-{number}"
        return {"name": name, "family": family, "question": question, "snapshot": cluster.snapshot()}

    return map(case, range(count))
