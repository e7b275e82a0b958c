"""Whether each victim is taken by an ask that has the right to it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property

from preemption_planner.checker.placements import asked_by, by_queue, by_share, grouped, space_faults
from preemption_planner.checker.victims import Losses, breach, fault, freed_by, user_title
from preemption_planner.models.amounts import beyond, describe
from preemption_planner.models.entries import Allocation, Ask
from preemption_planner.models.likeness import ask_shape
from preemption_planner.models.plan import Fault
from preemption_planner.models.scope import fence_of, is_ripe, priority_ceilings
from preemption_planner.models.shares import share_of, user_usage
from preemption_planner.rules.names import Rule


class Rights:
    """An ask that qualifies as preempting loses nothing by it, so every such ask is taken to be.

    The others must fit together as things are.
    """

    def __init__(self, losses: Losses, asks: Sequence[Ask], nodes: Mapping[str, str]) -> None:
        self.losses, self.ledger, self.nodes = losses, losses.ledger, nodes
        self.alone = len(asks) == 1
        self.placed = [ask for ask in asks if ask.id in nodes]
        self.asked_under = {
            path: asked_by(below) for path, below in by_queue(self.ledger, self.placed).items()
        }
        self.asked_by_user = {key: asked_by(own) for key, own in by_share(self.ledger, self.placed).items()}
        self.unripe_gangs = {ask.gang_key for ask in asks if ask.gang and not self._ripe(ask)}
        self._usage: dict[str, dict[str, dict[str, int]]] = {}
        self._below_share: dict[Hashable, str | None] = {}

    def _ripe(self, ask: Ask) -> bool:
        return not ask.triggered_preemption if ask.required_node else is_ripe(self.ledger, ask)

    def usage(self, leaf: str, user: str) -> dict[str, int]:
        if leaf not in self._usage:
            self._usage[leaf] = user_usage(self.ledger, leaf)
        return self._usage[leaf][user]

    def below_share(self, ask: Ask, user: str) -> str | None:
        key = (ask.queue, user, frozenset(ask.resources))
        if key not in self._below_share:
            share = {k: n for k, n in share_of(self.ledger, ask.queue, user).items() if k in ask.resources}
            lost = freed_by([victim for victim in self.losses.under[ask.queue] if victim.user == user])
            self._below_share[key] = breach(
                user_title(user), "share", self.usage(ask.queue, user), lost, share
            )
        return self._below_share[key]

    def unarmed(self, ask: Ask) -> Fault | None:
        if not ask.required_node and not self.ledger.snapshot.preemption_enabled:
            return fault(Rule.PARTITION_SWITCH, "preemption is switched off for the partition")
        if not self._ripe(ask) or ask.gang_key in self.unripe_gangs:
            return fault(Rule.RIPE, f"{ask.title} may not preempt now")
        return None

    def faults(self) -> Iterator[Fault]:
        alike = grouped(self.placed, lambda ask: [ask_shape(self.ledger, ask)])
        takers: list[tuple[Taker, str]] = []
        free: list[Ask] = []
        refusals: list[Fault] = []
        for asks in alike.values():
            taker = Taker(self, asks[0])
            for node, there in grouped(asks, lambda ask: [self.nodes[ask.id]]).items():
                refusal = taker.refusal(node)
                if refusal is None or self.alone:
                    takers.append((taker, node))
                if refusal is not None:
                    free += there
                    if self.alone or any(space_faults(self.ledger, there, self.nodes)):
                        refusals.append(refusal)
        # If the plan as a whole is short of room, that has been said already.
        on_node, under = self.losses.on_node, self.losses.under
        whole = space_faults(
            self.ledger, self.placed, self.nodes, lambda n: on_node.get(n, ()), lambda q: under.get(q, ())
        )
        if self.alone:
            yield from (refusal for refusal in refusals if refusal.rule != Rule.PURPOSE)
        elif not any(whole) and any(space_faults(self.ledger, free, self.nodes)):
            yield from refusals or [
                fault(Rule.PURPOSE, "asks that may not preempt rely on room freed for others")
            ]
        yield from self._unjustified(takers)

    def _unjustified(self, takers: Sequence[tuple["Taker", str]]) -> Iterator[Fault]:
        on_node: dict[str, list[Taker]] = {}
        for taker, node in takers:
            on_node.setdefault(node, []).append(taker)
        anywhere = [taker for taker in dict.fromkeys(t for t, _ in takers) if self.alone or taker.presses]
        units: dict[Hashable, list[Allocation]] = {}
        for victim in self.losses.real:
            units.setdefault(victim.gang_key or victim.id, []).append(victim)
        for members in units.values():
            objections = []
            for taker, member in (
                *((taker, m) for m in members for taker in on_node.get(m.node, ())),
                *((taker, m) for m in members for taker in anywhere if taker.reaches(m)),
            ):
                objections.append(taker.objection_to_taking(member, members))
                if objections[-1] is None:
                    break
            else:
                yield next(
                    (objection for objection in objections if objection),
                    fault(Rule.PURPOSE, f"evicting {members[0].title} serves no placed ask that may preempt"),
                )


class Taker:
    """One placed ask, and those of the same shape, as an evictor."""

    def __init__(self, rights: Rights, ask: Ask) -> None:
        self.rights, self.ask, self.ledger = rights, ask, rights.ledger
        self.chain = self.ledger.tree.chain(ask.queue)
        self.sharing = None if ask.required_node else self.chain[0].user_sharing
        self.claim = next((queue for queue in self.chain if queue.guaranteed), None)
        self._own_under: dict[str, list[Allocation]] = {}
        self._gang_objections: dict[Hashable, Fault | None] = {}

    def _of_its_types(self, amounts: Mapping[str, int]) -> dict[str, int]:
        return {kind: amounts[kind] for kind in self.ask.resources}

    @cached_property
    def no_claim(self) -> Fault | None:
        if self.claim is None:
            return fault(Rule.CLAIM, f"neither {self.ask.queue} nor a queue above it has a guarantee")
        path = self.claim.path
        asked = self._of_its_types(self.rights.asked_under[path])
        over = beyond(self.claim.guaranteed, self.ledger.usage[path], asked)
        return fault(Rule.CLAIM, f"{path} would be {describe(over)} over its guarantee") if over else None

    @cached_property
    def fence(self) -> str:
        return fence_of(self.ledger, self.ask)

    @cached_property
    def presses(self) -> list[tuple[str, str | None]]:
        """The queues, or this user's part of one, where the placed asks need room that is not there."""
        rights, ask = self.rights, self.ask
        if ask.required_node:
            return []
        pressed: list[tuple[str, str | None]] = [
            (queue.path, None)
            for queue in self.chain
            if beyond(
                queue.max, self.ledger.held[queue.path], self._of_its_types(rights.asked_under[queue.path])
            )
        ]
        if self.sharing:
            asked = self._of_its_types(rights.asked_by_user[ask.queue, ask.user])
            if beyond(share_of(self.ledger, ask.queue, ask.user), rights.usage(ask.queue, ask.user), asked):
                pressed.append((ask.queue, ask.user))
        return pressed

    def reaches(self, victim: Allocation) -> bool:
        """Whether a victim on another node can count for it. For one ask alone, needless is only dearer."""
        if self.rights.alone:
            return not self.ask.required_node
        return any(
            self.ledger.tree.is_under(victim.queue, q) and u in (None, victim.user) for q, u in self.presses
        )

    def _own(self, victims: Sequence[Allocation]) -> list[Allocation]:
        return [
            v for v in victims if v.resources.keys() & self.ask.resources.keys() and not self.objection(v)
        ]

    def _own_below(self, path: str) -> list[Allocation]:
        if path not in self._own_under:
            self._own_under[path] = self._own(self.rights.losses.under.get(path, ()))
        return self._own_under[path]

    def refusal(self, node: str) -> Fault | None:
        """Why it is not a preempting ask on this node."""
        ask, losses = self.ask, self.rights.losses
        if unarmed := self.rights.unarmed(ask):
            return unarmed
        if not ask.required_node and self.no_claim and not (self.sharing and self._own_below(ask.queue)):
            return None if self.sharing and self.rights.alone else self.no_claim
        own = self._own(losses.on_node.get(node, ()))
        if any(space_faults(self.ledger, [ask], {ask.id: node}, lambda _: own, self._own_below)):
            return fault(Rule.PURPOSE, f"{ask.title} relies on victims that are not its own candidates")
        return None

    def objection(self, victim: Allocation) -> Fault | None:
        """Why it may not take this allocation, floors and shared types aside."""
        ask, tree = self.ask, self.ledger.tree
        if ask.required_node:
            outranked = victim.priority > ask.priority
            return fault(Rule.PRIORITY, f"{victim.title} outranks {ask.title}") if outranked else None
        if disabler := tree.disabled_by(victim.queue):
            return fault(
                Rule.PREEMPTION_DISABLED, f"{victim.title} is under {disabler}, where preemption is disabled"
            )
        if self.sharing and victim.queue == ask.queue:
            why = self._in_leaf(victim, self.sharing.order)
            return fault(Rule.USER_SHARE, why) if why else None
        if self.no_claim or self.claim is None:
            return self.no_claim
        if tree.is_under(victim.queue, self.claim.path):
            return fault(
                Rule.CLAIM, f"{victim.title} is inside {self.claim.path}, whose guarantee is being claimed"
            )
        if not tree.is_under(victim.queue, self.fence):
            return fault(Rule.FENCE, f"{victim.title} is outside the fence at {self.fence}")
        if victim.priority > priority_ceilings(self.ledger, ask)[tree.number[victim.queue]]:
            return fault(
                Rule.PRIORITY, f"{victim.title} outranks {ask.title}, counting queue offsets and fences"
            )
        return None

    def _in_leaf(self, victim: Allocation, order: str) -> str | None:
        ask = self.ask
        if victim.app == ask.app or victim.originator:
            return f"{victim.title} is an originator or of the same application, so its own queue spares it"
        if victim.priority < ask.priority and (victim.user == ask.user or order == "priority_first"):
            return None
        if victim.user == ask.user:
            return f"{victim.title} is the same user's and has no lower priority"
        return self.rights.below_share(ask, victim.user)

    def objection_to_taking(self, candidate: Allocation, gang: Sequence[Allocation]) -> Fault | None:
        """Why it may not take a candidate with all its gang."""
        if not candidate.resources.keys() & self.ask.resources.keys():
            return fault(Rule.SHARED_TYPE, f"{candidate.title} has nothing that {self.ask.title} asks for")
        if gang[0].id not in self._gang_objections:
            found = (self.objection(member) or self._broken_floor(member) for member in gang)
            self._gang_objections[gang[0].id] = next(filter(None, found), None)
        return self._gang_objections[gang[0].id]

    def _broken_floor(self, victim: Allocation) -> Fault | None:
        ask, tree, losses = self.ask, self.ledger.tree, self.rights.losses
        if ask.required_node:
            return None
        protected = (
            queue.path for queue in tree.chain(victim.queue) if not tree.is_under(ask.queue, queue.path)
        )
        floors = (losses.floor(path, ask.resources) for path in protected)
        return next(filter(None, floors), None) or losses.broken_budgets.get(victim.id)
