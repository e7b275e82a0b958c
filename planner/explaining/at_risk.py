"""The guarantees and budgets that a question's candidates could break between them.

Those that block it are among these, so they are named where CP-SAT cannot single them out.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from preemption_planner.explaining.funnel import relevant
from preemption_planner.models.columns import LARGEST_TOTAL, Ints, summed
from preemption_planner.rules.floors import Floor, floors_by_depth
from preemption_planner.rules.names import Rule
from preemption_planner.rules.problem import Problem


def floors_at_risk(problem: Problem, *, many_asks: bool = False) -> list[Floor]:
    """Those over the most candidates come first."""
    ledger, candidates = problem.ledger, relevant(problem)
    if problem.has_gangs:
        candidates = np.isin(problem.unit, problem.unit[candidates])
    for rule, mask in problem.all_filters.items():
        if rule not in (Rule.GUARANTEE_FLOOR, Rule.BUDGET, Rule.GANG):
            candidates &= mask
    rows = np.flatnonzero(candidates)
    # Victims add up only where one plan can take them all.
    anywhere = many_asks or problem.demands or problem.has_gangs
    place = np.zeros(len(rows), np.int64) if anywhere else ledger.node[rows]
    found = [*_guarantees(problem, rows, place), *_budgets(problem, rows, place)]
    return [floor for floor, _ in sorted(found, key=lambda pair: -pair[1])]


def _guarantees(problem: Problem, rows: Ints, place: Ints) -> Iterator[tuple[Floor, int]]:
    ledger = problem.ledger
    for position, layer in floors_by_depth(ledger, problem.floors):
        over = position[ledger.leaf[rows]]
        own, where, over = rows[over >= 0], place[over >= 0], over[over >= 0]
        groups, group = np.unique(where * len(layer) + over, return_inverse=True)
        floor, broken = groups % len(layer), np.ones(len(groups), np.bool_)
        slacks = [dict(each.slack) for each in layer]
        for kind in {kind for slack in slacks for kind in slack}:
            most = np.array([min(slack.get(kind, -1), LARGEST_TOTAL) for slack in slacks])
            broken &= summed(group, ledger.columns.size(kind)[own], len(groups)) > most[floor]
        counts = np.bincount(over, minlength=len(layer))
        yield from ((layer[number], int(counts[number])) for number in np.unique(floor[broken]).tolist())


def _budgets(problem: Problem, rows: Ints, place: Ints) -> Iterator[tuple[Floor, int]]:
    if not (problem.hard_budgets and problem.ledger.snapshot.budgets):
        return
    budgets = problem.budgets
    pairs = zip(rows.tolist(), place.tolist(), strict=True)
    members = Counter((number, where) for row, where in pairs for number in budgets.of_row.get(row, ()))
    broken = {number for (number, _), count in members.items() if count > budgets.left[number]}
    counts = Counter(number for number, _ in members.elements())
    yield from ((budgets.floor(number), counts[number]) for number in sorted(broken))
