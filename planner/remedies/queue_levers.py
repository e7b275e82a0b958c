"""Changes to the queue configuration and to budgets."""

from collections.abc import Collection, Iterable, Iterator

from preemption_planner.models.amounts import Amounts, beyond, spell_amounts
from preemption_planner.models.edits import Edit
from preemption_planner.models.entries import Ask, Budget
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.limits import allowances
from preemption_planner.models.overflow import queue_excess
from preemption_planner.models.shares import share_of, user_usage
from preemption_planner.remedies.lever import Dial, Family, Lever, switch
from preemption_planner.rules.standing import claim_queue


def for_ask(ledger: Ledger, ask: Ask, size: Amounts) -> Iterator[Lever]:
    """`size` is what must start at once: the ask, or its whole gang."""
    tree = ledger.tree
    for queue in tree.chain(ask.queue):
        # A queue that is over in any type is a fence, even if the ask wants none of that type.
        with_ask = {kind: size.get(kind, 0) for kind in queue.max}
        yield from _max(ledger, queue.path).raised_by(beyond(queue.max, ledger.held[queue.path], with_ask))
    yield from _owner_limits(ledger, ask, size)
    if ask.required_node:
        return
    yield from _own_guarantee(ledger, ask, size)
    yield from _share(ledger, ask, size)
    if not ledger.snapshot.preemption_enabled:
        words = "switch preemption on for the partition"
        yield switch(Family.PARTITION_SWITCH, words, "snapshot", [], ["preemption_enabled"], True)
    for queue in ledger.snapshot.queues:
        path = queue.path
        if queue.preemption == "fence" and tree.is_under(ask.queue, path):
            yield _default(Family.FENCE, f"lift the preemption fence on {path}", path, "preemption")
        if queue.preemption == "disabled":
            yield _default(Family.ENABLE, f"allow pods under {path} to be preempted", path, "preemption")
        if queue.priority_policy == "fence":
            yield _default(
                Family.PRIORITY_FENCE, f"lift the priority fence on {path}", path, "priority_policy"
            )
    yield from _floors(ledger, (path for path in tree.paths if not tree.is_under(ask.queue, path)), size)
    yield from _budgets(ledger)


def for_queue(ledger: Ledger, path: str) -> Iterator[Lever]:
    excess, tree = queue_excess(ledger, path), ledger.tree
    yield from _max(ledger, path).raised_by(excess)
    yield from _floors(ledger, (p for p in tree.subtree(path) if tree[p].guaranteed.keys() & excess), excess)
    yield from _budgets(ledger)


def _default(family: Family, words: str, path: str, field: str) -> Lever:
    return switch(family, words, "queues", [path], [field], "default")


def _max(ledger: Ledger, path: str) -> Dial:
    return Dial(
        ledger, Family.MAX, f"raise the max of {path} to", "queues", path, ["max"], ledger.tree[path].max
    )


def _guarantee(ledger: Ledger, family: Family, lead: str, path: str) -> Dial:
    return Dial(ledger, family, lead, "queues", path, ["guaranteed"], ledger.tree[path].guaranteed)


def _telling(kinds: Collection[str]) -> list[str]:
    """Nobody means a guarantee of pod slots where the pod asks for anything else."""
    return [kind for kind in kinds if kind != "pods"] or list(kinds)


def _own_guarantee(ledger: Ledger, ask: Ask, size: Amounts) -> Iterator[Lever]:
    if claim := claim_queue(ledger, ask):
        dial = _guarantee(ledger, Family.OWN_GUARANTEE, f"raise the guarantee of {claim.path} to", claim.path)
        yield from dial.raised_by(beyond(claim.guaranteed, ledger.usage[claim.path], size))
    if not ledger.tree[ask.queue].guaranteed:
        dial = _guarantee(ledger, Family.OWN_GUARANTEE, f"give {ask.queue} a guarantee of", ask.queue)
        for kind in _telling(size):
            usage = ledger.usage[ask.queue].get(kind, 0)
            yield dial.lever(kind, usage + size[kind], usage)


def _floors(ledger: Ledger, protected: Iterable[str], wanted: Collection[str]) -> list[Lever]:
    """The queues that are furthest above their guarantee come first: they need the least change."""
    found = []
    for path in protected:
        guarantee, usage = ledger.tree[path].guaranteed, ledger.usage[path]
        named = [kind for kind in guarantee if kind in wanted]
        lead = f"lower the guarantee of {path} to" if named else f"make the guarantee of {path} name"
        dial = _guarantee(ledger, Family.OTHERS_GUARANTEE, lead, path)
        for kind in named or (_telling(wanted) if guarantee else ()):
            if idle := min(usage.get(kind, 0), guarantee.get(kind, usage.get(kind, 0))):
                found.append((guarantee.get(kind, idle) / usage[kind], dial.lever(kind, 0, idle)))
    return [lever for _, lever in sorted(found, key=lambda pair: pair[0])]


def _owner_limits(ledger: Ledger, ask: Ask, size: Amounts) -> Iterator[Lever]:
    for allowance in allowances(ledger, ask):
        path, limit = allowance.queue, allowance.limit
        named = allowance.holder != "*" and allowance.holder in (*limit.users, *limit.groups)
        whom = f"{allowance.kind} {allowance.holder}" if named else f"every {allowance.kind} (*)"
        where: list[str | int] = ["limits", ledger.tree[path].limits.index(limit), "max"]
        dial = Dial(
            ledger,
            Family.USER_LIMIT,
            f"raise the limit for {whom} in {path} to",
            "queues",
            path,
            where,
            limit.max,
        )
        yield from dial.raised_by(beyond(limit.max, allowance.held(ledger), size))


def _share(ledger: Ledger, ask: Ask, size: Amounts) -> Iterator[Lever]:
    if sharing := ledger.tree[ask.queue].user_sharing:
        share, path = share_of(ledger, ask.queue, ask.user), ["user_sharing", "user_limit"]
        stated = Edit(section="queues", names=[ask.queue], path=[*path], value={**spell_amounts(share)})
        lead = f"set each user's share (user_limit) of {ask.queue} to"
        first = [stated] if sharing.user_limit is None else []
        dial = Dial(ledger, Family.SHARE, lead, "queues", ask.queue, path, share, first)
        yield from dial.raised_by(beyond(share, user_usage(ledger, ask.queue)[ask.user], size))


def _budgets(ledger: Ledger) -> Iterator[Lever]:
    return (_budget(budget) for budget in ledger.snapshot.budgets if budget.allowed < len(budget.members))


def _budget(budget: Budget) -> Lever:
    edit = Edit(section="budgets", names=[budget.name], path=["allowed"], before=budget.allowed)
    return Lever(
        Family.BUDGET,
        f"raise the evictions that the disruption budget {budget.name} allows to",
        lambda value: [edit.model_copy(update={"value": value})],
        lambda value: f"{value:,} (now {budget.allowed:,})",
        budget.allowed,
        len(budget.members),
    )
