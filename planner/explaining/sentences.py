"""One sentence for each rule that can block a question, with the snapshot's own numbers.

Asks of one shape share their sentences, so none names the ask.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from preemption_planner.explaining.funnel import decisive_rule, relevant
from preemption_planner.models.amounts import CPU, beyond, counted, describe, describe_size, human, phrase
from preemption_planner.models.columns import Mask
from preemption_planner.models.entries import Allocation
from preemption_planner.models.limits import exceeded
from preemption_planner.models.scope import RESERVATION_GRACE, fence_of, may_cancel, wait_left
from preemption_planner.models.shares import share_of
from preemption_planner.models.text import listed
from preemption_planner.models.times import human_duration
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import Problem, lacking_on
from preemption_planner.rules.standing import Standing


def of_its(used: Mapping[str, int], limit: Mapping[str, int], kinds: Sequence[str], word: str) -> str:
    """`46 of its 44 guaranteed cores`."""

    def one(kind: str) -> str:
        amount, most = used.get(kind, 0), limit[kind]
        figures = human(kind, amount), human(kind, most)
        if figures[0] == figures[1] and amount != most:
            figures = str(amount), str(most)
        return f"{figures[0]} of its {figures[1]} {word} {'cores' if kind == CPU else kind}"

    return listed(map(one, kinds))


def _with_ask(standing: Standing, held: Mapping[str, int], limit: Mapping[str, int], word: str) -> str:
    size = standing.ask.resources
    after = {kind: held.get(kind, 0) + amount for kind, amount in size.items()}
    return of_its(after, limit, list(beyond(limit, held, size)), word)


def one_line(problem: Problem) -> str:
    """Why a blocked question is blocked, as far as direct tests tell."""
    if rule := decisive_rule(problem):
        return sentence(rule, problem)
    if problem.spared:
        return "no legal plan is left once the pods to spare are ruled out"
    return "every set of victims that frees enough would break a guarantee, a user's share or a budget"


def sentence(rule: Rule, problem: Problem, floors: Sequence[Floor] = ()) -> str:
    """`floors` are those known to be in conflict; otherwise those that shield the most are named."""
    if rule is Rule.ROOM:
        return _room(problem)
    if rule is Rule.QUEUE_MAX:
        return _queue_max(problem)
    if problem.standing and (text := _about_the_ask(rule, problem.standing)):
        return text
    if own := [floor for floor in floors if floor.rule is rule]:
        return _floors(problem, own)
    return _about_victims(rule, problem)


def _room(problem: Problem) -> str:
    ledger, standing = problem.ledger, problem.standing
    if standing is None:
        excess = dict(zip(problem.kinds, problem.need[0].tolist(), strict=True))
        return f"{problem.node_id(0)} is {describe(excess)} over its capacity"
    size, nodes = standing.ask.resources, np.flatnonzero(standing.nodes())
    if not ledger.nodes:
        return "the cluster has no nodes"
    scope = "no node" if len(nodes) in (0, len(ledger.nodes)) else "no node that it may use"
    nodes = nodes if len(nodes) else np.arange(len(ledger.nodes))
    offers = {
        k: (ledger.fleet.amounts("capacity", k) - ledger.fleet.amounts("occupied", k))[nodes] for k in size
    }
    if not np.logical_and.reduce([offers[kind] >= amount for kind, amount in size.items()]).any():
        short = {kind: max(0, int(offers[kind].max())) for kind in size if offers[kind].max() < size[kind]}
        most = f"; the most is {describe(short)}" if short else ""
        if standing.ask.required_node:
            return f"{standing.ask.required_node} is too small for {describe_size(size)}, even empty{most}"
        return f"{scope} is large enough for {describe_size(size)}, even empty{most}"
    need = lacking_on(ledger, nodes, size)
    nearest = int((need / list(size.values())).sum(axis=1).argmin())
    name = ledger.nodes[nodes[nearest]].id
    lacks = {kind: amount for kind, amount in zip(size, need[nearest].tolist(), strict=True) if amount}
    if standing.ask.required_node:
        return f"{name}, which it requires, lacks {describe(lacks)}"
    if not lacks:
        return f"{describe_size(size)} is free only on nodes such as {name}"
    return f"{scope} has {describe_size(size)} free; the nearest, {name}, lacks {describe(lacks)}"


def _queue_max(problem: Problem) -> str:
    ledger, standing = problem.ledger, problem.standing
    paths = dict.fromkeys(demand.queue for demand in problem.demands if demand.rule is Rule.QUEUE_MAX)
    if standing:
        return "; ".join(
            f"{path} would hold {_with_ask(standing, ledger.held[path], ledger.tree[path].max, 'allowed')}"
            for path in paths
        )
    path, kinds = next(iter(paths)), [demand.kind for demand in problem.demands]
    return f"{path} uses {of_its(ledger.usage[path], ledger.tree[path].max, kinds, 'allowed')}"


def _about_the_ask(rule: Rule, standing: Standing) -> str | None:
    ledger, ask = standing.ledger, standing.ask
    match rule:
        case Rule.APPLICATION_LIMIT:
            return "its application may not start yet: the queue or the user is at maxapplications"
        case Rule.USER_LIMIT:
            return "; ".join(
                f"{a.kind} {a.holder or '(unnamed)'} would hold "
                f"{_with_ask(standing, a.held(ledger), a.limit.max, 'allowed')} under {a.queue}"
                for a in exceeded(ledger, ask)
            )
        case Rule.USER_SHARE if any(demand.rule is rule for demand in standing.demands):
            over = _with_ask(
                standing, standing.user_usage[ask.user], share_of(ledger, ask.queue, ask.user), "shared"
            )
            return f"user {ask.user or '(unnamed)'} would use {over} in {ask.queue}"
        case Rule.PARTITION_SWITCH:
            return "preemption is switched off for the whole partition"
        case Rule.RIPE:
            return _unripe(standing)
        case Rule.CLAIM if standing.claim is None:
            return f"it may not preempt: neither {ask.queue} nor a queue above it has a guarantee"
        case Rule.CLAIM if standing.claim and not standing.has_claim:
            path, guarantee = standing.claim.path, standing.claim.guaranteed
            return f"{path} would use {_with_ask(standing, ledger.usage[path], guarantee, 'guaranteed')}"
        case Rule.SCHEDULABLE | Rule.NODE_SELECTOR | Rule.TAINT | Rule.RESERVATION:
            return _excluded_nodes(rule, standing)
    return None


def _unripe(standing: Standing) -> str:
    ledger, ask = standing.ledger, standing.ask
    if ask.triggered_preemption:
        return "it has had its victims already, and is waiting for them to go"
    if not ask.may_preempt:
        return "it may not preempt: its preemption policy is Never"
    if not (left := wait_left(ledger, ask)):
        return "another pod of its gang may not preempt yet"
    delay = human_duration(ledger.tree.delay(ask.queue))
    return f"it may preempt only after waiting {delay}, and has {human_duration(max(left, 1))} to go"


def _excluded_nodes(rule: Rule, standing: Standing) -> str:
    ledger, ask = standing.ledger, standing.ask
    nodes = [ledger.nodes[number] for number in np.flatnonzero(~standing.node_filters[rule]).tolist()]
    names, one = listed(node.id for node in nodes), len(nodes) == 1
    if rule is Rule.SCHEDULABLE:
        return f"{names} {'is' if one else 'are'} not schedulable"
    if rule is Rule.NODE_SELECTOR:
        wanted = ", ".join(f"{key}={value}" for key, value in ask.node_selector.items())
        what = f"its selector ({wanted})" if wanted and not ask.node_affinity else "its selector and affinity"
        left = len(ledger.nodes) - len(nodes)
        matching = f"only {left:,} of {counted(len(ledger.nodes), 'node')}" if left else "no node"
        return f"{matching} {'match' if left > 1 else 'matches'} {what}"
    if rule is Rule.TAINT:
        taints = {
            t.key
            for n in nodes
            for t in n.taints
            if t.repels and not any(o.tolerates(t) for o in ask.tolerations)
        }
        return f"it does not tolerate {listed(sorted(taints))} on {names}"
    holders = [
        h.title for node in nodes for h in ledger.rivals(node.id, ask) if not may_cancel(ledger, ask, h)
    ]
    return (
        f"{names} {'is' if one else 'are'} reserved for {listed(holders)}; "
        "it may cancel only the reservation of a lower-priority pod that has waited over "
        f"{human_duration(RESERVATION_GRACE)} and has not preempted"
    )


def _shielded(rule: Rule, problem: Problem) -> Mask:
    """The helpful allocations that this rule shields. Floors are many, so only those that matter count."""
    candidates = relevant(problem)
    for name, mask in problem.all_filters.items():
        if name is rule:
            return candidates & ~mask if (candidates & ~mask).any() else relevant(problem) & ~mask
        if rule in (Rule.GUARANTEE_FLOOR, Rule.BUDGET):
            candidates &= mask
    return candidates


def _about_victims(rule: Rule, problem: Problem) -> str:
    ledger, standing = problem.ledger, problem.standing
    rows = np.flatnonzero(_shielded(rule, problem))
    some: list[Allocation] = [ledger.columns.rows[row] for row in rows[:2000].tolist()]
    pods, verb = counted(len(rows), "pod"), "is" if len(rows) == 1 else "are"
    such_as = f"{pods} ({', '.join(pod.title for pod in some[:2])}{', ...' if len(rows) > 2 else ''})"
    match rule:
        case Rule.PINNED:
            return f"{such_as} {verb} pinned to a node and can never be evicted"
        case Rule.ALREADY_PREEMPTED:
            return f"{such_as} {verb} being preempted already, and that room is promised"
        case Rule.PREEMPTION_DISABLED:
            queues = sorted({ledger.tree.disabled_by(pod.queue) or "" for pod in some})
            return f"preemption is disabled on {listed(queues)}, which shields {pods}"
        case Rule.CLAIM if standing and standing.claim:
            return f"victims must come from outside {standing.claim.path}, and {pods} {verb} inside it"
        case Rule.FENCE if standing:
            fence = fence_of(ledger, standing.ask)
            why = "is a preemption fence" if ledger.tree[fence].preemption == "fence" else "is at its limit"
            return f"{fence} {why}, so {pods} outside it {verb} out of reach"
        case Rule.PRIORITY if standing:
            tuned = not standing.ask.required_node and any(
                q.priority_offset or q.priority_policy == "fence" for q in ledger.snapshot.queues
            )
            above = f"{such_as} {verb} above its priority of {standing.ask.priority}"
            return above + (", counting queue offsets and priority fences" if tuned else "")
        case Rule.USER_SHARE:
            return "in its own queue it may only take from users above their share, or lower-priority pods"
        case Rule.GANG:
            gangs = listed(sorted({pod.app for pod in some if pod.gang}))
            return f"the gangs of {gangs} can only go whole" if gangs else "its gang must start all at once"
        case Rule.BUDGET:
            numbers = Counter(n for row in rows[:2000].tolist() for n in problem.budgets.of_row.get(row, ()))
            return _floors(
                problem,
                [problem.budgets.floor(n) for n in sorted(numbers, key=problem.budgets.left.__getitem__)],
            )
        case Rule.OWN_APPLICATION:
            return "a plan may not evict from an application whose pods it starts"
    paths = Counter(q.path for pod in some for q in ledger.tree.chain(pod.queue) if q.path in problem.floors)
    return _floors(problem, [problem.floors[path] for path, _ in paths.most_common()])


def _floors(problem: Problem, floors: Sequence[Floor]) -> str:
    more = f"; and {len(floors) - 3:,} more like them" if len(floors) > 3 else ""
    return "; ".join(_floor(problem, floor) for floor in floors[:3]) + more


def _floor(problem: Problem, floor: Floor) -> str:
    ledger = problem.ledger
    if floor.rule is Rule.BUDGET:
        return f"the disruption budget {floor.name} allows {counted(floor.slack[0][1], 'more eviction')}"
    slack = " or ".join(phrase(kind, amount) for kind, amount in floor.slack)
    if floor.rule is Rule.USER_SHARE:
        return f"user {floor.name} may lose only {slack or 'nothing'} before reaching their share"
    if slack:
        return f"{floor.name} may lose only {slack} before it reaches its guarantee"
    guarantee = ledger.tree[floor.name].guaranteed
    wanted = [
        kind for kind in guarantee if kind in problem.kinds or any(d.kind == kind for d in problem.demands)
    ]
    if not wanted:
        return f"the guarantee of {floor.name} names none of the wanted types, which shields it altogether"
    return f"{floor.name} uses only {of_its(ledger.usage[floor.name], guarantee, wanted, 'guaranteed')}"
