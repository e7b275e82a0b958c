"""Among plans of the least cost: a lower top priority, less lost work, fewer cancelled reservations.

This is a preference and no part of the proof, so the effort is capped: by counts, never by the deadline.
"""

from dataclasses import replace

import numpy as np

from preemption_planner.models.index.arrays import Ints
from preemption_planner.rules.cost import Key
from preemption_planner.solver.single.cover import cover_of
from preemption_planner.solver.single.greedy import greedy
from preemption_planner.solver.single.model import solve_cover
from preemption_planner.solver.single.search import FEW_SITES, LONG_COVER, Choice, Search, compared

MOST_SITES = 12
MOST_UNITS = 600
MOST_VICTIMS = 64
WORK = 0.05


def break_ties(search: Search, best: Choice) -> Choice:
    problem, cost_function = search.problem, search.cost_function

    def rank(choice: Choice) -> tuple[Key, Key, int, int]:
        ties = cost_function.tie_key(problem.rows(choice.units))
        return choice.key, ties, len(problem.cancelled(choice.site)), choice.site

    if not 0 < len(best.units) <= MOST_VICTIMS or search.deadline.expired:
        return best
    allowance = MOST_UNITS
    for site in _rivals(search, best):
        if search.deadline.expired or allowance <= 0:
            break
        cover = cover_of(search.candidates, site)
        if len(cover.units) > LONG_COVER:
            cover = replace(cover.shortlist(max(8, len(best.units))), aggregates=())
        if best.key == (0, 0, 0, 1):
            # The greedy rule takes the first unit, in tie-break order, that is enough on its own.
            units = greedy(cover)
        else:
            allowance -= len(cover.units)
            start = best.units if site == best.site else ()
            units = solve_cover(
                cover, search.deadline, bound=best.key, beat=best.key, work=WORK, start=start, ties=True
            ).units
        if units is not None:
            best = min(best, Choice(site, units, cover.key(units)), key=rank)
    return best


def _rivals(search: Search, best: Choice) -> list[int]:
    """The sites that may hold a plan as cheap, the most promising first."""
    sites = search.by_bound(search.possible & (compared(search.bounds, best.key) <= 0))
    if len(sites) > FEW_SITES:
        sites = _by_promise(search, best, sites[:1024])
    return list(dict.fromkeys([*sites[:MOST_SITES].tolist(), best.site]))


def _by_promise(search: Search, best: Choice, sites: Ints) -> Ints:
    """By the lowest top priority that the bounds allow, then by a bound on lost work."""
    candidates, levels = search.candidates, search.cost_function.levels
    priority = candidates.weight("top_priority")
    top = priority[list(best.units)].max()
    lower = np.unique(priority[candidates.units])
    ranked: list[int] = []
    for ceiling in [*lower[lower < top][:4].tolist(), top]:
        among = priority <= ceiling
        tried = sites[candidates.enough(among[candidates.units])[sites] & ~np.isin(sites, ranked)]
        tried = tried[compared(candidates.bounds(tried, 0, levels, among), best.key) <= 0]
        age = candidates.bounds(tried, 0, (*levels[:-1], "age"), among)[:, -1]
        ranked += tried[np.argsort(age, kind="stable")].tolist()
        if len(ranked) >= MOST_SITES or search.deadline.expired:
            break
    return np.array(ranked, np.int64)
