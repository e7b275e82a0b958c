"""The third stage: inside a leaf, apps that are owed room draw on apps that hold too much (YARN-2113)."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from preemption_planner.heuristics.yarn.cluster import App, Cluster, QueueState
from preemption_planner.heuristics.yarn.debts import Debt
from preemption_planner.heuristics.yarn.selection import Selection, discounted
from preemption_planner.heuristics.yarn.settings import Settings, part_of, single


@dataclass
class Account:
    """One app's figures. YARN calls the last three toBePreemptFromOther, toBePreempted and
    actuallyToBePreempted."""

    app: App
    selected: int
    ideal: int = 0
    claim: int = 0
    offer: int = 0
    drawn: int = 0

    @property
    def held(self) -> int:
        return self.app.used - self.app.masters - self.selected


def _summed(amounts: Iterable[tuple[str, int]]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for key, amount in amounts:
        sums[key] += amount
    return sums


def _user_usage(leaf: QueueState) -> Counter[str]:
    return _summed((app.user, app.used) for app in leaf.apps)


def _fullness(queue: QueueState) -> float:
    return queue.used / queue.guaranteed if queue.guaranteed else 1


def qualifies(debt: Debt, settings: Settings) -> bool:
    leaf = debt.leaf
    full_enough = single(_fullness(leaf)) >= single(settings.minimum_threshold)
    # YARN also visits leaves where no app asks for anything, but finds no claim there.
    contested = len(leaf.apps) >= 2 and any(app.pending for app in leaf.apps)
    return debt.hungry and not leaf.disabled and contested and full_enough


def _assign_ideals(leaf: QueueState, owed: int, accounts: Sequence[Account]) -> None:
    """Only what is in use is shared out, never idle capacity."""
    masters = _summed((app.user, app.masters) for app in leaf.apps)
    pool = leaf.used - owed - masters.total()
    room = {user: leaf.user_limits[user] - amount for user, amount in masters.items()}
    for account in reversed(accounts):
        if pool <= 0:
            # YARN stops before it has looked up what the earlier stages took from this app.
            account.selected = 0
            continue
        account.ideal = max(0, min(account.held + account.app.pending, room[account.app.user], pool))
        account.claim = max(0, account.ideal - account.held)
        room[account.app.user] -= account.ideal
        pool -= account.ideal


def _make_offers(leaf: QueueState, cap: int, accounts: Sequence[Account]) -> None:
    """An offer uses up the cap even if no claimant may draw on it."""
    kept = leaf.minimum_allocation if leaf.order_policy == "userlimit_first" else 0
    for account in accounts:
        account.offer = min(cap, max(0, account.held - account.ideal - kept))
        cap -= account.offer


def _may_draw(leaf: QueueState, claimant: App, donor: App, *, donor_is_over: bool) -> bool:
    if claimant.user == donor.user:
        return donor.priority < claimant.priority
    return donor_is_over or leaf.order_policy == "priority_first"


def _match(leaf: QueueState, accounts: Sequence[Account]) -> None:
    over = {user: used - leaf.user_limits[user] for user, used in _user_usage(leaf).items()}
    selected = _summed((account.app.user, account.selected) for account in accounts)
    bound = {user: amount - selected[user] for user, amount in over.items()}
    donors = [account for account in accounts if account.offer]
    for claimant in (account for account in reversed(accounts) if account.claim):
        wanted = claimant.claim
        for donor in donors:
            user, available = donor.app.user, donor.offer - donor.drawn
            if not _may_draw(leaf, claimant.app, donor.app, donor_is_over=over[user] > 0):
                continue
            if over[user] > 0 and donor.app.priority == claimant.app.priority and bound[user] < available:
                available, bound[user] = max(0, bound[user]), 0
            draw = min(wanted, available)
            donor.drawn += draw
            wanted -= draw
            if not wanted:
                break
        donors = [donor for donor in donors if donor.drawn < donor.offer]


def settle_accounts(leaf: QueueState, owed: int, settings: Settings, selection: Selection) -> list[Account]:
    """Every app's figures, lowest rank first. `owed` is what the leaf had to give to other queues."""
    chosen = selection.chosen_in(leaf)
    selected = _summed((app.id, container.size) for app, container in chosen)
    accounts = [Account(app, selected[app.id]) for app in leaf.lowest_rank_first()]
    _assign_ideals(leaf, owed, accounts)
    cap = max(0, part_of(leaf.guaranteed, settings.max_allowable_limit) - owed)
    _make_offers(leaf, min(selection.budget, cap), accounts)
    _match(leaf, accounts)
    for account in accounts:
        # Every app gets the discount for every container, whoever owned it.
        account.drawn = account.drawn and discounted(account.drawn, chosen)
    return accounts


def _pick(leaf: QueueState, accounts: Sequence[Account], selection: Selection) -> None:
    """An app is not held to its own figure: the first may pay for all."""
    wanted, usage = sum(account.drawn for account in accounts), _user_usage(leaf)
    for app in (account.app for account in accounts if account.drawn):
        for container in selection.open_containers(app):
            if wanted <= 0:
                return
            if container.is_master:
                continue
            at_floor = usage[app.user] - container.size <= leaf.user_limits[app.user]
            if at_floor and leaf.order_policy == "userlimit_first":
                break
            taken = selection.take(leaf, app, container)
            wanted -= taken
            usage[app.user] -= taken


def _emptiest_first(queues: Sequence[QueueState]) -> Iterator[QueueState]:
    for queue in sorted(queues, key=lambda queue: min(_fullness(queue), 1)):
        yield from _emptiest_first(queue.children) if queue.children else [queue]


def rebalance_leaves(
    cluster: Cluster, owed: Mapping[QueueState, int], settings: Settings, selection: Selection
) -> dict[QueueState, list[Account]]:
    """`owed` names the leaves that qualify. All accounts are settled before any container is picked."""
    accounts = {leaf: settle_accounts(leaf, amount, settings, selection) for leaf, amount in owed.items()}
    for leaf in _emptiest_first(cluster.queues):
        _pick(leaf, accounts.get(leaf, ()), selection)
    return accounts
