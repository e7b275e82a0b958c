"""What the rules allow one ask: where it may run, and whom it may evict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from preemption_planner.models.amounts import beyond
from preemption_planner.models.columns import Mask
from preemption_planner.models.entries import Ask, Queue
from preemption_planner.models.ledger import Ledger
from preemption_planner.models.limits import exceeded
from preemption_planner.models.scope import fence_of, is_ripe, may_cancel, priority_ceilings
from preemption_planner.models.shares import owned_by, share_of, user_usage
from preemption_planner.rules.floors import Floor, floor_of, guarantee_floors, within_floors
from preemption_planner.rules.names import NONE_WAIVED, Rule, Waived


@dataclass(frozen=True)
class Demand:
    """An amount that victims must free under a queue, on any node. With `user`, only that user's count."""

    rule: Rule
    queue: str
    kind: str
    amount: int
    user: str | None = None

    def scope(self, ledger: Ledger) -> Mask:
        under = ledger.under(self.queue)
        return under if self.user is None else under & owned_by(ledger, self.user)


def claim_queue(ledger: Ledger, ask: Ask) -> Queue | None:
    return next((queue for queue in ledger.tree.chain(ask.queue) if queue.guaranteed), None)


class Standing:
    def __init__(self, ledger: Ledger, ask: Ask, waived: Waived = NONE_WAIVED) -> None:
        self.ledger, self.ask, self.waived = ledger, ask, waived
        self.sharing = None if ask.required_node else ledger.tree[ask.queue].user_sharing
        self.claim = claim_queue(ledger, ask)

    def _binding(self, broken: dict[Rule, object]) -> list[Rule]:
        return [rule for rule, is_broken in broken.items() if is_broken and rule not in self.waived]

    def _enforced(self, filters: dict[Rule, Mask]) -> dict[Rule, Mask]:
        return {rule: mask for rule, mask in filters.items() if rule not in self.waived}

    @cached_property
    def barred_by(self) -> list[Rule]:
        """Rules that stop the ask whoever is evicted."""
        return self._binding(
            {
                Rule.APPLICATION_LIMIT: self.ask.over_application_limit,
                Rule.USER_LIMIT: exceeded(self.ledger, self.ask),
                Rule.QUEUE_MAX: self.ask.required_node and self._over_max,
            }
        )

    @cached_property
    def disarmed_by(self) -> list[Rule]:
        """Rules that deny the ask any victim."""
        if self.ask.required_node:
            return self._binding({Rule.RIPE: self.ask.triggered_preemption})
        return self._binding(
            {
                Rule.PARTITION_SWITCH: not self.ledger.snapshot.preemption_enabled,
                Rule.RIPE: not is_ripe(self.ledger, self.ask),
                Rule.CLAIM: not self.has_claim and not self.sharing,
            }
        )

    @cached_property
    def has_claim(self) -> bool:
        claim = self.claim
        return claim is not None and not beyond(
            claim.guaranteed, self.ledger.usage[claim.path], self.ask.resources
        )

    @cached_property
    def _over_max(self) -> list[Demand]:
        return [
            Demand(Rule.QUEUE_MAX, queue.path, kind, amount)
            for queue in self.ledger.tree.chain(self.ask.queue)
            for kind, amount in beyond(queue.max, self.ledger.held[queue.path], self.ask.resources).items()
        ]

    @cached_property
    def user_usage(self) -> dict[str, dict[str, int]]:
        return user_usage(self.ledger, self.ask.queue) if self.sharing else {}

    @cached_property
    def demands(self) -> list[Demand]:
        ask, demands = self.ask, list(self._over_max)
        # A user who holds nothing may always start one ask.
        if usage := self.user_usage.get(ask.user):
            over = beyond(share_of(self.ledger, ask.queue, ask.user), usage, ask.resources)
            demands += [Demand(Rule.USER_SHARE, ask.queue, kind, n, ask.user) for kind, n in over.items()]
        return [demand for demand in demands if demand.rule not in self.waived]

    @cached_property
    def node_filters(self) -> dict[Rule, Mask]:
        """For each rule, the nodes that it leaves."""
        ledger, ask = self.ledger, self.ask
        if ask.required_node:
            return {}
        unreserved = np.ones(len(ledger.nodes), np.bool_)
        for node in ledger.reservations:
            holders = ledger.rivals(node, ask)
            unreserved[ledger.node_number[node]] = all(may_cancel(ledger, ask, h) for h in holders)
        return self._enforced(
            {
                Rule.SCHEDULABLE: ledger.schedulable(),
                Rule.NODE_SELECTOR: ledger.selected(ask),
                Rule.TAINT: ledger.tolerated(ask),
                Rule.RESERVATION: unreserved,
            }
        )

    def nodes(self, ignoring: Rule | None = None) -> Mask:
        allowed = np.full(len(self.ledger.nodes), not self.ask.required_node)
        if self.ask.required_node:
            allowed[self.ledger.node_number[self.ask.required_node]] = True
        for rule, mask in self.node_filters.items():
            if rule is not ignoring:
                allowed &= mask
        return allowed

    @cached_property
    def floors(self) -> dict[str, Floor]:
        if self.ask.required_node or Rule.GUARANTEE_FLOOR in self.waived:
            return {}
        tree = self.ledger.tree
        protected = (path for path in tree.paths if not tree.is_under(self.ask.queue, path))
        return guarantee_floors(self.ledger, protected, self.ask.resources)

    @cached_property
    def share_floors(self) -> dict[str, Floor]:
        """For each other user of a shared leaf, how far they are above their share."""
        ask = self.ask
        return {
            user: floor_of(
                Rule.USER_SHARE, user, usage, share_of(self.ledger, ask.queue, user), ask.resources
            )
            for user, usage in self.user_usage.items()
            if user != ask.user and Rule.USER_SHARE not in self.waived
        }

    @cached_property
    def in_shared_leaf(self) -> Mask:
        return (
            self.ledger.under(self.ask.queue) if self.sharing else np.zeros(len(self.ledger.leaf), np.bool_)
        )

    @cached_property
    def outranked(self) -> Mask:
        """Allocations that a shared leaf lets the ask take for their lower priority, whatever the shares."""
        lower = self.in_shared_leaf & (self.ledger.columns.priority < self.ask.priority)
        if self.sharing and self.sharing.order == "userlimit_first":
            lower &= owned_by(self.ledger, self.ask.user)
        return lower

    def _rights_in_leaf(self) -> Mask:
        columns = self.ledger.columns
        owners, owner = columns.owners
        above = {user for user, floor in self.share_floors.items() if floor.slack}
        above_share = np.array([user in above for user, _ in owners], np.bool_)[owner]
        apps, app = columns.apps
        rights: Mask = (
            (above_share | self.outranked) & ~columns.originator & (app != apps.get(self.ask.app, -1))
        )
        return rights

    @cached_property
    def victim_filters(self) -> dict[Rule, Mask]:
        """For each rule, the allocations that it leaves. Gang-mates must pass them too."""
        ledger, ask, tree = self.ledger, self.ask, self.ledger.tree
        filters = {Rule.PINNED: ~ledger.columns.pinned, Rule.ALREADY_PREEMPTED: ~ledger.columns.preempted}
        if ask.required_node:
            return self._enforced(filters | {Rule.PRIORITY: ledger.columns.priority <= ask.priority})
        enabled = ledger.remember("enabled", lambda: np.array([not tree.disabled_by(p) for p in tree.paths]))
        outside = ~ledger.under(self.claim.path) if self.claim and self.has_claim else False
        in_leaf = self.in_shared_leaf
        filters |= {
            Rule.CLAIM: in_leaf | outside,
            Rule.PREEMPTION_DISABLED: enabled[ledger.leaf],
            Rule.FENCE: ledger.under(fence_of(ledger, ask)),
            Rule.PRIORITY: in_leaf | (ledger.columns.priority <= priority_ceilings(ledger, ask)[ledger.leaf]),
            Rule.GUARANTEE_FLOOR: within_floors(ledger, self.floors),
        }
        if self.sharing:
            filters[Rule.USER_SHARE] = ~in_leaf | self._rights_in_leaf()
        return self._enforced(filters)
