"""Which asks of a many-ask plan may preempt, and which victims they answer for."""

from collections.abc import Iterator, Sequence

from preemption_planner.models.shares import share_of
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.names import Rule
from preemption_planner.solver.lexicographic import Term
from preemption_planner.solver.objective import Batch, budget_losses
from preemption_planner.together.brief import Kind
from preemption_planner.together.capacity import share_places
from preemption_planner.together.logic import Literal, Load, negated
from preemption_planner.together.variables import Loss, Place, Variables, asked, freed


class RightsModel:
    def __init__(self, v: Variables) -> None:
        self.v, self.logic, self.ledger, self.waived = v, v.logic, v.ledger, v.brief.waived
        self.preempting: dict[Kind, dict[int, Term]] = {}
        for place in v.places:
            if place.preempting:
                self.preempting.setdefault(place.kind, {})[place.node] = place.preempting
        self.budgets = {} if Rule.BUDGET in self.waived else budget_losses(v.brief.tariff, v.batches)
        self.reach = {kind: list(self._reach(kind)) for kind in self.preempting}
        self.far_reaching = [kind for kind, reach in self.reach.items() if reach]

    def constrain(self) -> None:
        for kind, counts in self.preempting.items():
            self.v.keep_time()
            self._qualify(kind, counts)
        for batch in self.v.batches:
            self.v.keep_time()
            self.logic.imply(self.logic.flag([batch.count]), [self.logic.any_of(self._answerable(batch))])

    def _preempts(self, kind: Kind) -> Literal:
        return self.logic.flag(list(self.preempting[kind].values()))

    def _claim(self, kind: Kind) -> Literal:
        claim = kind.standing.claim
        if kind.ask.required_node or Rule.CLAIM in self.waived:
            return True
        if claim is None:
            return False
        usage, names = self.ledger.usage[claim.path], [n for n in kind.ask.resources if n in claim.guaranteed]

        def within(name: str) -> Literal:
            room = claim.guaranteed[name] - usage.get(name, 0)
            return self.logic.once(
                ("claim", claim.path, name),
                lambda: self.logic.at_most(asked(self.v.under[claim.path], name), room),
            )

        return self.logic.all_of(map(within, names))

    def _floor(self, floor: Floor, path: str) -> Literal:
        def build() -> Literal:
            losses = self.v.lost_under[path]
            if floor.rule is Rule.USER_SHARE:
                losses = [loss for loss in losses if loss.victim.user == floor.name]
            return self.logic.any_of(
                self.logic.at_most(freed(losses, name), slack) for name, slack in floor.slack
            )

        return self.logic.once((floor, path), build)

    def _entitled(self, kind: Kind, row: int) -> Literal:
        """What else must hold for a permitted allocation to be the kind's candidate."""
        standing, victim = kind.standing, self.ledger.columns.rows[row]
        if not (standing.sharing and victim.queue == kind.ask.queue):
            return self.logic.once(("claim", kind), lambda: self._claim(kind))
        if standing.outranked[row] or Rule.USER_SHARE in self.waived:
            return True
        return self._floor(standing.share_floors[victim.user], victim.queue)

    def _is_candidate(self, kind: Kind, row: int) -> bool:
        size = self.ledger.columns.rows[row].resources
        return bool(kind.permitted[row]) and not kind.ask.resources.keys().isdisjoint(size)

    def _own(self, kind: Kind, losses: Sequence[Loss]) -> Iterator[Loss]:
        """The losses that are its candidates, each counted only while it is entitled to them."""
        for loss in losses:
            if not self._is_candidate(kind, loss.row):
                continue
            # Outside a shared leaf, a preempting ask has its claim, which is all that entitles it.
            gate = not kind.standing.sharing or self._entitled(kind, loss.row)
            if gate is True:
                yield loss
            elif gate is not False:
                counted = self.logic.count(loss.count.top)
                self.logic.model.add(counted.var <= loss.count.var)
                self.logic.model.add(counted.var <= counted.top * gate)
                yield Loss(loss.row, loss.victim, counted)

    def _qualify(self, kind: Kind, counts: dict[int, Term]) -> None:
        v, logic, ask = self.v, self.logic, kind.ask
        grounds = [self._claim(kind)]
        if kind.standing.sharing and grounds[0] is not True:
            in_leaf = self._own(kind, v.lost_under.get(ask.queue, ()))
            grounds.append(logic.at_least([(loss.count, 1) for loss in in_leaf], 1))
        logic.imply(self._preempts(kind), grounds)
        for demand in kind.standing.demands:
            if demand.rule is Rule.QUEUE_MAX:
                own = freed(self._own(kind, v.lost_under.get(demand.queue, ())), demand.kind)
                logic.require_at_most(negated(own), -demand.amount, self._preempts(kind))
        for node, count in counts.items() if Rule.ROOM not in self.waived else ():
            losses = list(self._own(kind, v.lost_on.get(node, ())))
            for name, room in self.ledger.free_on(node, ask.resources).items():
                # A victim larger than the need counts as the need, which tightens the relaxation.
                if (need := ask.resources[name] - room) > 0:
                    load: Load = [(term, min(amount, need)) for term, amount in freed(losses, name)]
                    logic.require_at_most([(self._as_term(count), need), *negated(load)], 0)

    def _as_term(self, count: Term) -> Term:
        flag = self.logic.flag([count])
        assert not isinstance(flag, bool)
        return Term(flag, 1)

    def _reach(self, kind: Kind) -> Iterator[tuple[str, str | None, Literal]]:
        """The queues, or its user's part of one, where it preempts for room that the plan lacks."""
        ledger, ask, v = self.ledger, kind.ask, self.v
        chain = () if ask.required_node else ledger.tree.chain(ask.queue)
        pressures: list[tuple[str, str | None, dict[str, int], dict[str, int], list[Place]]] = [
            (q.path, None, q.max, ledger.held[q.path], v.under[q.path]) for q in chain if q.max
        ]
        if kind.standing.sharing:
            share, usage = share_of(ledger, ask.queue, ask.user), kind.standing.user_usage[ask.user]
            pressures.append((ask.queue, ask.user, share, usage, share_places(v, ask.queue, ask.user)))
        for path, user, most, held, places in pressures:
            over = self.logic.any_of(
                self.logic.at_least(asked(places, name), most[name] - held.get(name, 0) + 1)
                for name in ask.resources
                if name in most
            )
            if over is not False:
                yield path, user, self.logic.all_of([over, self._preempts(kind)])

    def _answerable(self, batch: Batch) -> Iterator[Literal]:
        """For each kind, that it has both a use for the batch and the right to all of it."""
        uses: dict[Kind, list[Literal]] = {}
        for row in batch.rows:
            victim, node = self.ledger.columns.rows[row], int(self.ledger.node[row])
            for place in self.v.on_node.get(node, ()):
                if place.preempting and self._is_candidate(place.kind, row):
                    uses.setdefault(place.kind, []).append(self.logic.flag([place.preempting]))
            for kind in self.far_reaching:
                for path, user, pressed in self.reach[kind] if self._is_candidate(kind, row) else ():
                    if self.ledger.tree.is_under(victim.queue, path) and user in (None, victim.user):
                        uses.setdefault(kind, []).append(pressed)
        by_condition: dict[int | bool, tuple[Literal, list[Literal]]] = {}
        for kind, reasons in uses.items():
            if all(kind.takeable[row] for row in batch.rows):
                right = self.logic.all_of(c for row in batch.rows for c in self._conditions(kind, row))
                if right is not False:
                    by_condition.setdefault(-1 if right is True else right.index, (right, []))[1].extend(
                        reasons
                    )
        for right, reasons in by_condition.values():
            yield self.logic.all_of([right, self.logic.any_of(reasons)])

    def _conditions(self, kind: Kind, row: int) -> Iterator[Literal]:
        if kind.standing.sharing:
            yield self._entitled(kind, row)
        for queue in self.ledger.tree.chain(self.ledger.columns.rows[row].queue):
            if floor := kind.standing.floors.get(queue.path):
                yield self._floor(floor, queue.path)
        if self.budgets and not kind.ask.required_node:
            yield from map(self._budget, self.v.brief.tariff.budgets.of_row.get(row, ()))

    def _budget(self, number: int) -> Literal:
        def build() -> Literal:
            kept = self.logic.model.new_bool_var("")
            allowed = self.v.brief.tariff.budgets.left[number]
            self.logic.model.add(self.budgets[number].expr <= allowed).only_enforce_if(kept)
            return kept

        return self.logic.once(("budget", number), build)
