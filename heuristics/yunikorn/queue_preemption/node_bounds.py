"""The best score that each node could get, for all nodes at once, so that few need the real passes."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from preemption_planner.heuristics.yunikorn.queue_preemption.candidates import Candidates
from preemption_planner.heuristics.yunikorn.trace import Score
from preemption_planner.models.entries import Ask
from preemption_planner.models.index.arrays import LARGEST_TOTAL, Ints, Mask
from preemption_planner.models.index.cache import cached
from preemption_planner.models.policy.headroom import under_guarantee

_NEVER, _ALWAYS = 0, 2 * LARGEST_TOTAL


def _surplus(candidates: Candidates, kind: str, unnamed: int) -> Ints:
    """By queue number, how far a leaf is above its guarantee; `unnamed` if that leaves out the type."""
    tree = candidates.state.tree
    surplus = np.full(len(tree.paths), _NEVER)
    for leaf, remaining in candidates.remaining.items():
        surplus[tree.number[leaf]] = -remaining.get(kind, -unnamed) if remaining else _ALWAYS
    return surplus


def _can_give(candidates: Candidates, removed: Mapping[str, Ints]) -> Mask:
    """By candidate, whether its leaf can give once at most so much has been removed."""
    leaf = candidates.state.leaf[candidates.by_node]
    can_give: Mask = np.logical_or.reduce(
        [n < _surplus(candidates, k, _NEVER)[leaf] for k, n in removed.items()]
    )
    for kind, amount in removed.items() if candidates.release.tests_all_types else ():
        can_give &= amount <= _surplus(candidates, kind, _ALWAYS)[leaf]
    return can_give


def _running(values: Ints | Mask) -> Ints:
    """The sum of everything before each position, and one more entry for the end."""
    sums = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=sums[1:])
    return sums


def _by_node(values: Ints | Mask, starts: Ints) -> Ints:
    return np.diff(_running(values)[starts])


def _can_give_within_family(candidates: Candidates, ask: Ask, sizes: Mapping[str, Ints]) -> Mask:
    """Only earlier candidates under the same topmost guarantee can use up what a leaf has to give."""
    state, rows = candidates.state, candidates.by_node
    tree, trial, leaf = state.tree, candidates.trial(ask), state.leaf[rows]
    top = np.arange(len(tree.paths))
    for path in candidates.remaining:
        if counted := trial.counted(path):
            top[tree.number[path]] = tree.number[counted[-1].path]
    family = state.node[rows] * len(top) + top[leaf]
    order = np.argsort(family, kind="stable")
    eldest = np.searchsorted(family[order], family[order])
    removed = {kind: np.empty_like(size) for kind, size in sizes.items()}
    for kind, size in sizes.items():
        running = _running(size[order])
        removed[kind][order] = running[:-1] - running[eldest]
    return _can_give(candidates, removed)


class _Sums:
    """Sums of the candidates, whatever the ask's size: by type, then by candidate or node."""

    def __init__(self, candidates: Candidates, ask: Ask) -> None:
        state, rows, starts = candidates.state, candidates.by_node, candidates.starts
        tested = candidates.remaining.values() if candidates.release.tests_all_types else ()
        kinds = sorted(set(ask.resources).union(*tested))
        offered = _can_give(candidates, dict.fromkeys(kinds, np.zeros(len(rows), np.int64)))
        self.sizes = {kind: state.table.size(kind)[rows] * offered for kind in kinds}
        self.before = {
            k: (r := _running(size))[:-1] - r[starts[:-1]].repeat(np.diff(starts))
            for k, size in self.sizes.items()
        }
        self.total = {kind: _by_node(size, starts) for kind, size in self.sizes.items()}
        self.largest = {
            k: np.maximum.reduceat(np.append(size, 0), starts[:-1]) for k, size in self.sizes.items()
        }
        self.can_give = _can_give(candidates, self.before)
        self.can_give_within_family = cache(lambda: _can_give_within_family(candidates, ask, self.sizes))
        self.opt_outs, self.originators = (
            _running(state.table.opt_out[rows]),
            _running(state.table.originator[rows]),
        )


@cached(1, key=lambda candidates, _: (candidates, ()))
def _sums(candidates: Candidates, ask: Ask) -> _Sums:
    return _Sums(candidates, ask)


@cached(1, key=lambda candidates, ask: (candidates, ask.resources))
def fewest_victims(candidates: Candidates, ask: Ask) -> tuple[Ints, Mask]:
    """For each node a number that its plan cannot be shorter than, and whether it can have a plan.

    Suppose that all the candidates before a certain one were evicted. If its leaf could still give,
    and the node would still lack a type that it has, then every plan that the passes make includes it.
    """
    state, sums, counts = candidates.state, _sums(candidates, ask), np.diff(candidates.starts)
    helps = np.zeros(len(candidates.by_node), np.bool_)
    fewest, possible = np.ones(len(counts), np.int64), np.ones(len(counts), np.bool_)
    for kind, amount in ask.resources.items():
        if ((lack := amount - state.free(kind)) > 0).any():
            helps |= (sums.before[kind] < lack.repeat(counts)) & (sums.sizes[kind] > 0)
            possible &= sums.total[kind] >= lack
            fewest = np.maximum(fewest, -(-lack // np.maximum(sums.largest[kind], 1)))
    # The finer test needs a sort, which pays only where guarantees are tight.
    is_tight = np.count_nonzero(helps & ~sums.can_give) > len(counts) // 2
    certain = helps & (sums.can_give_within_family() if is_tight else sums.can_give)
    # Victims are of other leaves, so removing them adds nothing to a guarantee of the ask's own leaf.
    for kind, room in under_guarantee(state, ask.queue).left.items():
        if kind in ask.resources and not candidates.release.tests_all_types and sums.total[kind].max() > room:
            possible &= _by_node(sums.sizes[kind] * certain, candidates.starts) <= max(0, room)
    return np.maximum(fewest, _by_node(certain, candidates.starts)), possible


def by_best_score(candidates: Candidates, ask: Ask, nodes: Mask) -> Iterator[tuple[Score, int]]:
    """Those of the nodes that may have a plan, each with a score that it cannot beat, lowest first.

    None of the nodes has the free space for the ask.
    """
    fewest, possible = fewest_victims(candidates, ask)
    sums, starts = _sums(candidates, ask), candidates.starts
    numbers = np.flatnonzero(nodes & possible)
    length, first = fewest[numbers], starts[numbers]
    opt_out, originator = (
        running[first + length] > running[first] for running in (sums.opt_outs, sums.originators)
    )
    for at in np.lexsort((length, originator, opt_out)):
        yield Score(False, bool(opt_out[at]), bool(originator[at]), int(length[at])), int(numbers[at])
