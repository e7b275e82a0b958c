"""The best score that each node could get, for all nodes at once, so that few need the real passes."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from preemption_planner.heuristics.yunikorn.queue_preemption.candidates import Candidates
from preemption_planner.heuristics.yunikorn.queue_preemption.guarantees import TrialUsage
from preemption_planner.heuristics.yunikorn.trace import Score
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import LARGEST_TOTAL, Ints, Mask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.policy.headroom import under_guarantee

_NEVER, _ALWAYS = 0, 2 * LARGEST_TOTAL


def _surplus(candidates: Candidates, kind: str) -> Ints:
    """By queue number: a leaf can give for as long as less than this has been removed."""
    tree = candidates.state.tree
    surplus = np.full(len(tree.paths), _NEVER)
    for leaf, remaining in candidates.remaining.items():
        surplus[tree.number[leaf]] = max(_NEVER, -remaining.get(kind, 0)) if remaining else _ALWAYS
    return surplus


def _running(values: Ints | Mask) -> Ints:
    """The sum of everything before each position, and one more entry for the end."""
    sums = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=sums[1:])
    return sums


def _by_node(values: Ints | Mask, starts: Ints) -> Ints:
    return np.diff(_running(values)[starts])


def _can_give_within_family(
    candidates: Candidates, ask: Ask, sizes: Mapping[str, Ints], surplus: Mapping[str, Ints]
) -> Mask:
    """Only earlier candidates under the same topmost guarantee can use up what a leaf has to give."""
    state, rows = candidates.state, candidates.by_node
    tree, trial, leaf = state.tree, TrialUsage(state, ask), state.leaf[rows]
    top = np.arange(len(tree.paths))
    for path in candidates.remaining:
        if counted := trial.counted(path):
            top[tree.number[path]] = tree.number[counted[-1].path]
    family = state.node[rows] * len(top) + top[leaf]
    order = np.argsort(family, kind="stable")
    eldest = np.searchsorted(family[order], family[order])
    can_give = np.zeros(len(rows), np.bool_)
    for kind, size in sizes.items():
        running = _running(size[order])
        can_give[order] |= running[:-1] - running[eldest] < surplus[kind][leaf[order]]
    return can_give


class _Sums:
    """Sums of the candidates, whatever the ask's size: by type, then by candidate or node."""

    def __init__(self, candidates: Candidates, ask: Ask) -> None:
        state, rows, starts = candidates.state, candidates.by_node, candidates.starts
        surplus, leaf = {kind: _surplus(candidates, kind) for kind in ask.resources}, state.leaf[rows]
        offered = np.any([amounts > 0 for amounts in surplus.values()], axis=0)[leaf]
        self.sizes = {kind: state.table.size(kind)[rows] * offered for kind in ask.resources}
        self.before = {
            k: (r := _running(size))[:-1] - r[starts[:-1]].repeat(np.diff(starts))
            for k, size in self.sizes.items()
        }
        self.total = {kind: _by_node(size, starts) for kind, size in self.sizes.items()}
        self.largest = {
            k: np.maximum.reduceat(np.append(size, 0), starts[:-1]) for k, size in self.sizes.items()
        }
        self.can_give: Mask = np.logical_or.reduce([self.before[k] < surplus[k][leaf] for k in ask.resources])
        self.can_give_within_family = cache(
            lambda: _can_give_within_family(candidates, ask, self.sizes, surplus)
        )
        self.opt_outs, self.originators = (
            _running(state.table.opt_out[rows]),
            _running(state.table.originator[rows]),
        )


@cached(1, key=lambda candidates, _: (candidates, ()))
def _sums(candidates: Candidates, ask: Ask) -> _Sums:
    return _Sums(candidates, ask)


def _fewest_victims(candidates: Candidates, ask: Ask) -> tuple[Ints, Mask]:
    """For each node a number that its plan cannot be shorter than, and whether it can have a plan.

    Suppose that all the candidates before a certain one were evicted. If its leaf could still give,
    and the node would still lack a type that it has, then every plan that the passes make includes it.
    """
    state, sums, counts = candidates.state, _sums(candidates, ask), np.diff(candidates.starts)
    helps = np.zeros(len(candidates.by_node), np.bool_)
    fewest, possible = np.ones(len(counts), np.int64), np.ones(len(counts), np.bool_)
    for kind, size in sums.sizes.items():
        if ((lack := ask.resources[kind] - state.free(kind)) > 0).any():
            helps |= (sums.before[kind] < lack.repeat(counts)) & (size > 0)
            possible &= sums.total[kind] >= lack
            fewest = np.maximum(fewest, -(-lack // np.maximum(sums.largest[kind], 1)))
    # The finer test needs a sort, which pays only where guarantees are tight.
    is_tight = np.count_nonzero(helps & ~sums.can_give) > len(counts) // 2
    certain = helps & (sums.can_give_within_family() if is_tight else sums.can_give)
    # Victims are of other leaves, so removing them adds nothing to a guarantee of the ask's own leaf.
    for kind, room in under_guarantee(state, ask.queue).left.items():
        if kind in sums.sizes and sums.total[kind].max() > room:
            possible &= _by_node(sums.sizes[kind] * certain, candidates.starts) <= max(0, room)
    return np.maximum(fewest, _by_node(certain, candidates.starts)), possible


def by_best_score(candidates: Candidates, ask: Ask, nodes: Mask) -> Iterator[tuple[Score, int]]:
    """Those of the nodes that may have a plan, each with a score that it cannot beat, lowest first.

    None of the nodes has the free space for the ask.
    """
    fewest, possible = _fewest_victims(candidates, ask)
    sums, starts = _sums(candidates, ask), candidates.starts
    numbers = np.flatnonzero(nodes & possible)
    length, first = fewest[numbers], starts[numbers]
    opt_out, originator = (
        running[first + length] > running[first] for running in (sums.opt_outs, sums.originators)
    )
    for at in np.lexsort((length, originator, opt_out)):
        yield Score(False, bool(opt_out[at]), bool(originator[at]), int(length[at])), int(numbers[at])
