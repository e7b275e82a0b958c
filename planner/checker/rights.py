"""Whether each victim is taken by an ask that has the right to it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, product
from operator import attrgetter

from preemption_planner.checker.base import Check
from preemption_planner.checker.catalog.claim import missing_claim
from preemption_planner.checker.catalog.queue_max import over_max, queues_without_room
from preemption_planner.checker.catalog.room import short_of_room
from preemption_planner.checker.catalog.shared_type import shares_a_type
from preemption_planner.checker.catalog.user_share import share_without_room
from preemption_planner.checker.plan import CheckedPlan, grouped, size_of, titles
from preemption_planner.checker.registry import CHECKS, fault, first_fault
from preemption_planner.models.amounts import beyond, lacking, minus, total
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.index.queue_tree import ROOT
from preemption_planner.models.plan import Fault
from preemption_planner.models.pod_constraints import namespace_in
from preemption_planner.models.policy.shares import sharing_of
from preemption_planner.models.rule_names import BETWEEN_PODS, Rule

_all_but_names = attrgetter(*sorted(Ask.model_fields.keys() - {"id", "name"}))


def rights_faults(plan: CheckedPlan) -> Iterator[Fault]:
    """An ask that qualifies as preempting loses nothing by it, so every such ask is taken to be.

    The others must fit together as things are.
    """
    alone = len(plan.asks) == 1
    preempting: list[tuple[Preemptor, str]] = []
    free: list[Ask] = []
    refusals: list[Fault] = []
    for twins in grouped(plan.placed, lambda ask: [(_all_but_names(ask), namespace_in(ask.name))]).values():
        preemptor = Preemptor(plan, twins[0])
        for node, there in plan.by_node(twins).items():
            refusal = preemptor.refusal(node)
            if refusal is None or alone:
                preempting.append((preemptor, node))
            if refusal is not None:
                free += there
                if not alone and preemptor.obstacles(node, only_conflicts=True):
                    yield refusal
                refusals += [refusal] if alone or not _fit(plan, there, evicted=False) else []
    if alone:
        yield from (refusal for refusal in refusals if refusal.rule != Rule.PURPOSE)
    # If the plan as a whole is short of room, that has been said already.
    elif not _fit(plan, free, evicted=False) and _fit(plan, plan.placed, evicted=True):
        yield from refusals or [
            fault(Rule.PURPOSE, "asks that may not preempt rely on room freed for others")
        ]
    yield from (objection for _, objection in _unanswered(plan, preempting))
    yield from _borrowed_exemptions(plan, preempting)


def _borrowed_exemptions(plan: CheckedPlan, preempting: Sequence[tuple["Preemptor", str]]) -> Iterator[Fault]:
    """Beside an ordinary ask, asks with a required node must need the victims that only they may take."""
    mixed = {
        node: asks
        for node, asks in plan.by_node(plan.placed).items()
        if len({bool(a.required_node) for a in asks}) == 2
    }
    exempt = (
        list(_unanswered(plan, [each for each in preempting if not each[0].ask.required_node]))
        if mixed
        else []
    )
    for node, asks in mixed.items():
        requiring = [ask for ask in asks if ask.required_node]
        wanted = size_of(requiring)
        freed = [size_of(member for member in members if member.node == node) for members, _ in exempt]
        room = total([plan.state.free_on(plan.state.node_number[node], wanted), *freed])
        for (members, objection), own in zip(exempt, freed, strict=True):
            if any(member.node == node for member in members) and not lacking(wanted, minus(room, own)):
                message = f"{titles(requiring)} could do without {members[0].title}"
                message += f", and for the other asks on {node}: "
                yield objection.model_copy(update={"message": message + objection.message})


def _fit(plan: CheckedPlan, asks: Sequence[Ask], *, evicted: bool) -> bool:
    return not any(chain(short_of_room(plan, asks, evicted=evicted), over_max(plan, asks, evicted=evicted)))


def _unanswered(
    plan: CheckedPlan, preempting: Sequence[tuple["Preemptor", str]]
) -> Iterator[tuple[list[Allocation], Fault]]:
    """Each victim, or whole gang, that none of these asks has both a use for and the right to."""
    on_node: dict[str, list[Preemptor]] = {}
    hindered: dict[str, list[Preemptor]] = {}
    for preemptor, node in preempting:
        on_node.setdefault(node, []).append(preemptor)
        for victim in () if preemptor.ask.required_node else preemptor.obstacles(node):
            hindered.setdefault(victim.id, []).append(preemptor)
    anywhere = [each for each in dict.fromkeys(each for each, _ in preempting) if each.far_reach]
    for members in grouped(plan.victims, lambda victim: [victim.gang_key or victim.id]).values():
        near = ((each, member) for member in members for each in on_node.get(member.node, ()))
        far = ((each, member) for member in members for each in anywhere if each.reaches(member))
        in_the_way = product((each for member in members for each in hindered.get(member.id, ())), members)
        first = None
        for preemptor, member in chain(near, far, in_the_way):
            if (objection := preemptor.objection_to_taking(member, members)) is None:
                break
            first = first or objection
        else:
            useless = f"evicting {members[0].title} serves no placed ask that may preempt"
            yield members, first or fault(Rule.PURPOSE, useless)


class Preemptor:
    """One placed ask, and those that differ from it only in name, as an evictor."""

    def __init__(self, plan: CheckedPlan, ask: Ask) -> None:
        self.plan, self.ask, self.state = plan, ask, plan.state
        self._gang_objections: dict[str, Fault | None] = {}

    @cached_property
    def far_reach(self) -> list[tuple[str, str | None]]:
        """The queues, or its user's part of one, where victims on any node can count for it."""
        plan, ask = self.plan, self.ask
        if ask.required_node:
            return []
        if len(plan.asks) == 1:
            # For one ask alone, a needless victim is only dearer.
            return [(ROOT, None)]
        full = [(path, None) for path in queues_without_room(plan, ask)]
        return [*full, *[(ask.queue, ask.user)] * share_without_room(plan, ask)]

    def reaches(self, victim: Allocation) -> bool:
        tree = self.state.tree
        return any(
            tree.is_under(victim.queue, path) and user in (None, victim.user) for path, user in self.far_reach
        )

    def obstacles(self, node: str, *, only_conflicts: bool = False) -> list[Allocation]:
        checks = (CHECKS[name] for name in BETWEEN_PODS if CHECKS[name].is_conflict or not only_conflicts)
        return [
            victim
            for check in checks
            for victim in check.obstacles(self.plan, self.ask, self.plan.node(node))
        ]

    def _own(self, victims: Iterable[Allocation]) -> Iterator[Allocation]:
        sharing_a_type = (victim for victim in victims if shares_a_type(self.ask, victim))
        return (v for v in sharing_a_type if not first_fault(Check.objection, self.plan, self.ask, v))

    def _covers(self, need: dict[str, int], victims: Iterable[Allocation]) -> bool:
        own = self._own(victims)
        while need and (victim := next(own, None)):
            need = lacking(need, victim.resources)
        return not need

    def refusal(self, node: str) -> Fault | None:
        """Why it is not a preempting ask on this node."""
        plan, ask, state = self.plan, self.ask, self.state
        if denial := first_fault(Check.denial, plan, ask):
            return denial
        if no_claim := missing_claim(plan, ask):
            # In a shared leaf a victim of its own is grounds enough. Alone, each victim is judged anyway.
            if not sharing_of(state, ask):
                return fault(Rule.CLAIM, no_claim)
            if not any(self._own(plan.lost_under.get(ask.queue, ()))):
                return None if len(plan.asks) == 1 else fault(Rule.CLAIM, no_claim)
        room = lacking(ask.resources, state.free_on(state.node_number[node], ask.resources))
        conflicting = self.obstacles(node, only_conflicts=True)
        may_clear = not any(first_fault(Check.objection, plan, ask, victim) for victim in conflicting)
        if (
            may_clear
            and self._covers(room, plan.lost_on.get(node, ()))
            and all(
                self._covers(
                    beyond(q.max, state.held[q.path], ask.resources), plan.lost_under.get(q.path, ())
                )
                for q in state.tree.chain(ask.queue)
            )
        ):
            return None
        return fault(Rule.PURPOSE, f"{ask.title} relies on victims that are not its own candidates")

    def objection_to_taking(self, candidate: Allocation, gang: Sequence[Allocation]) -> Fault | None:
        """Why it may not take a candidate with all its gang."""
        if not shares_a_type(self.ask, candidate):
            return fault(Rule.SHARED_TYPE, f"{candidate.title} has nothing that {self.ask.title} asks for")
        if gang[0].id not in self._gang_objections:
            tests = product(gang, (Check.objection, Check.excess))
            found = (first_fault(test, self.plan, self.ask, member) for member, test in tests)
            self._gang_objections[gang[0].id] = next(filter(None, found), None)
        return self._gang_objections[gang[0].id]
