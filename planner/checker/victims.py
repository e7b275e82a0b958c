"""What a plan's victims add up to, and the rules that bind them whatever the question."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from preemption_planner.models.amounts import counted, phrase, total
from preemption_planner.models.entries import Allocation
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.plan import Fault
from preemption_planner.models.text import listed
from preemption_planner.rules.names import Rule


def fault(rule: Rule, message: str) -> Fault:
    return Fault(rule=rule.value, message=message)


def user_title(user: str) -> str:
    return f"user {user}" if user else "the anonymous user"


def freed_by(victims: Sequence[Allocation]) -> dict[str, int]:
    return total(victim.resources for victim in victims)


def breach(
    holder: str, what: str, usage: Mapping[str, int], lost: Mapping[str, int], least: Mapping[str, int]
) -> str | None:
    """Why a loss takes a holder too low, unless some type starts above `least` and ends at or above it."""
    above = [kind for kind in least if usage.get(kind, 0) > least[kind]]
    if any(usage[kind] - lost.get(kind, 0) >= least[kind] for kind in above):
        return None
    if not above:
        return f"{holder} is not above its {what} in any wanted type, so it may lose nothing"
    left = (f"{phrase(k, usage[k] - lost.get(k, 0))} of {phrase(k, least[k])}" for k in above)
    return f"{holder} would fall below its {what}: {listed(left)}"


class Losses:
    """`named` is every victim of the plan; `real` those whose eviction frees anything."""

    def __init__(self, ledger: Ledger, named: Sequence[Allocation]) -> None:
        self.ledger, self.named = ledger, named
        self.real = [v for v in named if v.execution == "guaranteed" and not v.preempted]
        self.on_node: dict[str, list[Allocation]] = {}
        self.under: dict[str, list[Allocation]] = {}
        for victim in self.real:
            self.on_node.setdefault(victim.node, []).append(victim)
            for queue in ledger.tree.chain(victim.queue):
                self.under.setdefault(queue.path, []).append(victim)
        self._floors: dict[tuple[str, frozenset[str]], Fault | None] = {}

    def untouchables(self) -> Iterator[Fault]:
        for victim in self.named:
            if victim.execution == "opportunistic":
                yield fault(Rule.OPPORTUNISTIC, f"{victim.title} is opportunistic: evicting it frees nothing")
            elif victim.preempted:
                yield fault(Rule.ALREADY_PREEMPTED, f"{victim.title} is already being preempted")
            elif victim.pinned:
                yield fault(Rule.PINNED, f"{victim.title} is pinned to {victim.node}")

    def split_gangs(self, *, pinned_members_stay: bool = False) -> Iterator[Fault]:
        evicted = {victim.id for victim in self.real}
        for member in {victim.gang_key: victim for victim in self.real if victim.gang}.values():
            mates = self.ledger.gang_mates(member)
            if left := [
                m.title for m in mates if m.id not in evicted and not (m.pinned and pinned_members_stay)
            ]:
                yield fault(
                    Rule.GANG, f"{member.title} is in a gang with {listed(left)}, which would die too"
                )

    def floor(self, path: str, wanted: Collection[str]) -> Fault | None:
        key = (path, frozenset(wanted))
        if key not in self._floors:
            guarantee = self.ledger.tree[path].guaranteed
            least = {kind: amount for kind, amount in guarantee.items() if kind in wanted}
            why = guarantee and breach(
                path, "guarantee", self.ledger.usage[path], freed_by(self.under[path]), least
            )
            self._floors[key] = fault(Rule.GUARANTEE_FLOOR, why) if why else None
        return self._floors[key]

    @cached_property
    def broken_budgets(self) -> dict[str, Fault]:
        """By the id of each victim that is in one."""
        evicted, broken = {victim.id for victim in self.real}, dict[str, Fault]()
        for budget in self.ledger.snapshot.budgets:
            taken = evicted.intersection(budget.members)
            if len(taken) > budget.allowed:
                message = (
                    f"budget {budget.name} allows {counted(budget.allowed, 'eviction')}, not {len(taken)}"
                )
                broken |= dict.fromkeys(sorted(taken), fault(Rule.BUDGET, message))
        return broken


def resolve(ledger: Ledger, keys: Sequence[str]) -> tuple[Losses, list[Fault]]:
    """The victims that exist, and a fault for each id that is unknown or repeated."""
    found, faults = [], []
    for key, times in Counter(keys).items():
        if (victim := ledger.allocation(key)) is None:
            faults.append(fault(Rule.WELL_FORMED, f"the victim {key} is not running in this snapshot"))
            continue
        found.append(victim)
        if times > 1:
            faults.append(fault(Rule.WELL_FORMED, f"the victim {victim.title} is listed {times} times"))
    return Losses(ledger, found), faults
