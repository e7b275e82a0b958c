"""Find which levers unblock a question, pull each no further than needed, and plan again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from preemption_planner.comparison import verdict_on
from preemption_planner.explaining.oracle import Oracle, irreducible
from preemption_planner.heuristic_choice import Heuristic
from preemption_planner.models.amounts import Amounts, total
from preemption_planner.models.edits import edited
from preemption_planner.models.explanation import Remedy
from preemption_planner.models.ledger import Ledger, ledger_of
from preemption_planner.models.question import Question
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.optimal import best_plan
from preemption_planner.remedies import node_levers, pod_levers, queue_levers
from preemption_planner.remedies.lever import Family, Lever, Setting, edits_of, words_for
from preemption_planner.remedies.queues_yaml import caveats, queues_yaml
from preemption_planner.request import Request

MOST_REMEDIES, MOST_COMBINED, MOST_COMBINATIONS_TRIED = 5, 2, 6
# A longer list of changes is only offered where nothing simpler works.
MOST_CLAUSES = 3
# These make room without a single victim, so together they unblock any question.
ALWAYS_ENOUGH = (
    Family.MAX,
    Family.USER_LIMIT,
    Family.SHARE,
    Family.APPLICATION_LIMIT,
    Family.SELECTOR,
    Family.ADD_ROOM,
)
PATIENT_SECONDS = 30


def remedies_for(request: Request, heuristic: Heuristic, oracle: Oracle) -> list[Remedy]:
    """For a blocked question. Of many asks, the remedies start the oldest ask or gang, or else any."""
    oldest = replace(request, question=request.single)
    remedies = _aimed_at(oldest, request, heuristic, oracle)
    if remedies or len(oldest.waiting) == len(request.waiting):
        return remedies
    # What starts an ask alone may not do among many: it evicts from its own application, or needs no node.
    return _aimed_at(request, request, heuristic, oracle)


def _aimed_at(subject: Request, request: Request, heuristic: Heuristic, oracle: Oracle) -> list[Remedy]:
    """The changes that unblock `subject`, kept if they unblock `request` too."""
    levers = levers_for(subject)
    remedies: list[Remedy] = []
    trials = Trials(subject, oracle)
    for chosen in trials.choices(levers):
        setting = trials.tightened(chosen)
        seconds = min(request.time_limit, max(1, oracle.clock.left / MOST_REMEDIES))
        remedies += _verified(replace(request, time_limit=seconds), heuristic, setting)
        if remedies and oracle.gives_up():
            break
    if not remedies:
        patient = Trials(subject, Oracle(0, PATIENT_SECONDS))
        chosen = irreducible([lever for lever in levers if lever.family in ALWAYS_ENOUGH], patient.suffice)
        unhurried = replace(request, time_limit=max(request.time_limit, PATIENT_SECONDS))
        remedies += _verified(unhurried, heuristic, patient.tightened(chosen))
    return remedies


def levers_for(request: Request) -> list[Lever]:
    ledger, question, asks = request.ledger, request.question, request.waiting
    if question.node is not None:
        found = list(node_levers.for_node(ledger, question.node))
    elif question.queue is not None:
        found = list(queue_levers.for_queue(ledger, question.queue))
    else:
        size = Amounts(total(ask.resources for ask in asks))
        found = [*pod_levers.for_asks(ledger, asks), *node_levers.for_asks(ledger, asks)]
        unlike = {(a.queue, a.user, a.groups, bool(a.required_node)): a for a in asks}.values()
        shared = (lever for ask in unlike for lever in queue_levers.for_ask(ledger, ask, size))
        found += {(lever.lead, lever.kind): lever for lever in shared}.values()
    return sorted(found, key=lambda lever: lever.family)


def _only_its_node(ledger: Ledger, question: Question) -> Ledger:
    """Nothing else decides whether a shrink is blocked, and removing pods re-indexes all that remain."""
    number = ledger.node_number[question.node or ""]
    pods = tuple(ledger.columns.rows[ledger.rows_on(number)])
    alone = {"nodes": (ledger.nodes[number],), "allocations": pods, "asks": (), "budgets": ()}
    return ledger_of(ledger.snapshot.model_copy(update=alone))


class Trials:
    def __init__(self, request: Request, oracle: Oracle) -> None:
        self.request, self.oracle = request, oracle
        ledger = _only_its_node(request.ledger, request.question) if request.question.node else request.ledger
        self._bases: dict[tuple[str, ...], Snapshot] = {(): ledger.snapshot}
        self._known: dict[frozenset[tuple[Lever, int]], bool] = {}

    def works(self, setting: Setting) -> bool:
        key = frozenset(setting.items())
        if key not in self._known:
            # A no only ever leaves a remedy larger than it need be.
            if self.oracle.gives_up():
                return False
            edits = edits_of(setting)
            removals = [edit for edit in edits if edit.section == "allocations"]
            gone = tuple(name for edit in removals for name in edit.names)
            if gone not in self._bases:
                self._bases[gone] = ledger_of(edited(self._bases[()], removals)).snapshot
            changed = edited(self._bases[gone], (edit for edit in edits if edit.section != "allocations"))
            self._known[key] = bool(self.oracle.has_plan(replace(self.request, ledger=ledger_of(changed))))
        return self._known[key]

    def suffice(self, levers: Sequence[Lever]) -> bool:
        return bool(levers) and self.works({lever: lever.extreme for lever in levers})

    def choices(self, levers: Sequence[Lever]) -> Iterator[list[Lever]]:
        """Changes of one kind first. Then combinations of the kinds that are not enough alone."""
        families = {f: [lever for lever in levers if lever.family is f] for f in Family}
        alone = [family for family, own in families.items() if self.suffice(own)]
        # Room can always be bought, so that remedy keeps its place however many others there are.
        shown = alone if len(alone) <= MOST_REMEDIES else [*alone[: MOST_REMEDIES - 1], alone[-1]]
        yield from (irreducible(families[family], self.suffice) for family in shown)
        if len(shown) + MOST_COMBINED <= MOST_REMEDIES:
            combined = self._combinations([lever for lever in levers if lever.family not in alone])
            simple = (c for c in combined if not shown or len({lever.lead for lever in c}) <= MOST_CLAUSES)
            yield from sorted(simple, key=len)[:MOST_COMBINED]

    def _combinations(self, levers: Sequence[Lever]) -> Iterator[list[Lever]]:
        """Each one found is followed by those that do without one of its kinds."""
        bans: list[set[Family]] = [set()]
        seen: list[set[Family]] = []
        for tried, banned in enumerate(bans):
            if tried == MOST_COMBINATIONS_TRIED:
                return
            pool = [lever for lever in levers if lever.family not in banned]
            if self.suffice(pool):
                chosen = irreducible(pool, self.suffice)
                if (families := {lever.family for lever in chosen}) not in seen:
                    seen.append(families)
                    bans += (banned | {family} for family in sorted(families, reverse=True))
                    # A new node is sized for the pod as it is today.
                    if not {Family.SHRINK, Family.ADD_ROOM} <= families:
                        yield chosen

    def tightened(self, levers: Sequence[Lever]) -> Setting:
        """The least welcome change is made as small as it can be first."""
        setting = {lever: lever.extreme for lever in levers}
        before = None
        # Easing one lever can leave slack in another, so it goes round until nothing moves.
        while setting != before:
            before = dict(setting)
            for lever in reversed(list(setting)):
                if len(setting) > 1 and self.works(
                    rest := {k: v for k, v in setting.items() if k is not lever}
                ):
                    setting = rest
                else:
                    setting[lever] = _least(lever, setting[lever], lambda v: self.works(setting | {lever: v}))  # noqa: B023
        return setting


def _least(lever: Lever, good: int, works: Callable[[int], bool]) -> int:
    """A value that works, where one unit nearer to today's does not."""
    bad, back = lever.idle, 1 if lever.idle > good else -1
    for grain in (lever.grain, 1):
        if good + back == bad or not works(good + back):
            break
        low, high = 0, -(-abs(bad - good) // grain)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if works(good + back * middle * grain) else (low, middle)
        good, bad = good + back * low * grain, good + back * min(high * grain, abs(bad - good))
    return good


def _verified(request: Request, heuristic: Heuristic, setting: Setting) -> list[Remedy]:
    edits = edits_of(setting)
    ledger = ledger_of(edited(request.ledger.snapshot, edits))
    changed = replace(request, ledger=ledger)
    best = best_plan(changed)
    if best.status not in ("fits", "preempt"):
        return []
    remedy = Remedy(
        message=words_for(setting),
        edits=edits,
        status=best.status,
        proven=best.proven,
        cost=best.cost,
        victims=best.victims,
        verdict=verdict_on(changed, heuristic, best),
        queues_yaml=queues_yaml(ledger.tree, edits),
        caveats=caveats(request.ledger.tree, ledger.tree, edits),
    )
    return [remedy]
