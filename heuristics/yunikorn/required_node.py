"""Room for an ask that can run on one node only, such as a DaemonSet's pod."""

from collections.abc import Iterable, Mapping
from functools import cmp_to_key

from preemption_planner.heuristics.yunikorn.admission import already_triggered, give_up, missing_headroom
from preemption_planner.heuristics.yunikorn.ties import TieOrder, tie_ranks
from preemption_planner.models.amounts import describe, lacking
from preemption_planner.models.decision import Decision
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.scope import may_cancel


def _standing(pod: Allocation) -> tuple[int, int, float]:
    return 2 if pod.originator else int(pod.opt_out), pod.priority, -pod.created


def node_order(ledger: Ledger, node: int, kinds: Iterable[str], ties: TieOrder) -> list[Allocation]:
    """The node's evictable pods that have one of the types, in the order in which they are taken."""
    columns, ranks, wanted, span = ledger.columns, tie_ranks(ledger, ties), set(kinds), ledger.rows_on(node)

    def compare(left: int, right: int) -> int:
        first, second = columns.rows[left], columns.rows[right]
        if _standing(first) != _standing(second):
            return -1 if _standing(first) < _standing(second) else 1
        # Of two sizes that are each larger in some type, neither is the smaller.
        larger = bool(lacking(first.resources, second.resources))
        smaller = bool(lacking(second.resources, first.resources))
        return larger - smaller or int(ranks[left] - ranks[right])

    rows = [
        row
        for row in range(span.start, span.stop)
        if ledger.live[row] and not columns.pinned[row] and not wanted.isdisjoint(columns.rows[row].resources)
    ]
    return [columns.rows[row] for row in sorted(rows, key=cmp_to_key(compare))]


def take_until_covered(
    pods: Iterable[Allocation], wanted: Mapping[str, int]
) -> tuple[list[Allocation], dict[str, int]]:
    """The first pods that cover an amount, or all of them; and what is still missing."""
    taken, missing = [], dict(wanted)
    for pod in pods:
        if not missing:
            break
        taken.append(pod)
        missing = lacking(missing, pod.resources)
    return taken, missing


def required_candidates(ledger: Ledger, ask: Ask, node: int, ties: TieOrder) -> list[Allocation]:
    return [pod for pod in node_order(ledger, node, ask.resources, ties) if pod.priority <= ask.priority]


def preempt_on_required_node(
    ledger: Ledger, ask: Ask, name: str, ties: TieOrder, *, counts_free_space: bool
) -> Decision:
    if full := missing_headroom(ledger, ask):
        return give_up("headroom", f"the ask would take {full[0]} {describe(full[1])} above its max")
    node = ledger.node_number[name]
    cancelled = tuple(
        sorted(rival.id for rival in ledger.rivals(name, ask) if may_cancel(ledger, ask, rival))
    )
    need = lacking(ask.resources, ledger.free_on(node, ask.resources))
    if not need:
        return Decision("fits", {ask.id: name}, cancelled=cancelled)
    if ask.triggered_preemption:
        return already_triggered(cancelled)
    # Without the change of YUNIKORN-3501 the victims alone must cover the ask.
    target = need if counts_free_space else ask.resources
    victims, _ = take_until_covered(required_candidates(ledger, ask, node, ties), target)
    if missing := take_until_covered(victims, need)[1]:
        reason = f"{name} would still lack {describe(missing)} after the evictions that it would try"
        return give_up("required-node", reason, cancelled)
    return Decision("preempt", {ask.id: name}, tuple(pod.id for pod in victims), cancelled)
