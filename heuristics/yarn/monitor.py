"""One round: the stages on one frozen picture of the cluster, under one budget."""

from dataclasses import dataclass

from preemption_planner.heuristics.yarn.between_queues import collect_debt
from preemption_planner.heuristics.yarn.cluster import Cluster, QueueState
from preemption_planner.heuristics.yarn.debts import Debt, Purpose, leaf_debts
from preemption_planner.heuristics.yarn.in_queue import Account, qualifies, rebalance_leaves
from preemption_planner.heuristics.yarn.reserved import make_room_for_reservations
from preemption_planner.heuristics.yarn.resource import Resource
from preemption_planner.heuristics.yarn.selection import Selection, discounted
from preemption_planner.heuristics.yarn.settings import Settings
from preemption_planner.models.yarn import single


@dataclass(frozen=True)
class Round:
    """What was chosen, and the figures behind it. `budget` is what the round began with."""

    budget: Resource
    selection: Selection
    debts: list[Debt]
    accounts: dict[QueueState, list[Account]]


def run_round(cluster: Cluster, settings: Settings) -> Round:
    budget = cluster.total.part(single(settings.total_preemption_per_round))
    selection = Selection(budget, settings.skip_opportunistic)
    if settings.select_based_on_reserved_containers:
        make_room_for_reservations(cluster, settings, selection)
    for purpose in (Purpose.GUARANTEES, Purpose.BALANCE)[: 1 + settings.balance_queues]:
        debts = leaf_debts(cluster, settings, selection.budget, purpose)
        owed = {debt.leaf: discounted(debt.owed, selection.chosen_in(debt.leaf)) for debt in debts}
        for leaf, amount in owed.items():
            if amount:
                collect_debt(leaf, amount, settings, selection)
    qualified = [debt.leaf for debt in debts if settings.intra_queue_enabled and qualifies(debt, settings)]
    accounts = rebalance_leaves(cluster, {leaf: owed[leaf] for leaf in qualified}, settings, selection)
    return Round(budget, selection, debts, accounts)
