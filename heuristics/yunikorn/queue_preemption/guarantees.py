"""Remaining guarantee: YuniKorn's measure of which queues may lose pods and which may gain them."""

from collections.abc import Mapping

from preemption_planner.heuristics.yunikorn.releases import Release
from preemption_planner.models.entries import Ask, Queue
from preemption_planner.models.index.cache import cached
from preemption_planner.models.index.queue_tree import QueueTree
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.policy.headroom import under_guarantee


@cached(65536)
def counted_guarantees(tree: QueueTree, leaf: str, asking_leaf: str) -> list[Queue]:
    """The queues whose guarantees make up what remains to a leaf, from the leaf up."""
    guaranteed = [queue for queue in tree.chain(leaf) if queue.guaranteed]
    if not tree[asking_leaf].guaranteed:
        return guaranteed
    if leaf == asking_leaf:
        return guaranteed[:1]
    # Meant to leave out the asking leaf's ancestors, but it compares text: root.dev counts for root.dev2.
    stop = next((n for n, queue in enumerate(guaranteed) if asking_leaf.startswith(queue.path)), None)
    return guaranteed[:stop]


class TrialUsage:
    """Every queue's usage, as one ask sees it, with trial moves on top."""

    def __init__(self, state: ClusterState, ask: Ask, release: Release) -> None:
        self._state, self._ask, self._all_types = state, ask, release.tests_all_types
        self._left: dict[str, dict[str, int]] = {}
        self._by_leaf: dict[str, tuple[list[dict[str, int]], list[dict[str, int]]]] = {}

    def _above(self, leaf: str) -> tuple[list[dict[str, int]], list[dict[str, int]]]:
        """What is left of the guarantees that count for a leaf, and of all those over it."""
        if leaf not in self._by_leaf:
            paths = [queue.path for queue in self._state.tree.chain(leaf) if queue.guaranteed]
            for path in (path for path in paths if path not in self._left):
                # Plain integers add up several times faster than millicores.
                self._left[path] = {
                    kind: int(n) for kind, n in under_guarantee(self._state, path).left.items()
                }
            lefts = [self._left[path] for path in paths]
            self._by_leaf[leaf] = lefts[: len(self.counted(leaf))], lefts
        return self._by_leaf[leaf]

    def counted(self, leaf: str) -> list[Queue]:
        return counted_guarantees(self._state.tree, leaf, self._ask.queue)

    def remaining(self, leaf: str) -> dict[str, int]:
        """Guarantee minus usage, the least on the way up for each type. Empty if no guarantee counts."""
        least: dict[str, int] = {}
        for lefts in self._above(leaf)[0]:
            least = least | {k: n for k, n in lefts.items() if n <= least.get(k, n)} if least else dict(lefts)
        return least

    def add(self, leaf: str, size: Mapping[str, int], sign: int = 1) -> None:
        for lefts in self._above(leaf)[1]:
            for kind in lefts:
                lefts[kind] -= sign * int(size.get(kind, 0))

    def remove(self, leaf: str, size: Mapping[str, int]) -> None:
        self.add(leaf, size, -1)

    def can_give(self, leaf: str) -> bool:
        """Asked before a victim is removed, so the last victim can take a queue below its guarantee.

        No pass takes a queue from within its guarantee to above it, so within a pass a no is final.
        """
        remaining = self.remaining(leaf)
        return not remaining or self._overdrawn(remaining)

    def can_absorb(self, size: Mapping[str, int]) -> bool:
        remaining = self.remaining(self._ask.queue)
        after = {kind: left - size.get(kind, 0) for kind, left in remaining.items()}
        if self._all_types:
            return not self._overdrawn(after)
        return bool(remaining) and all(left >= 0 for kind, left in after.items() if kind in size)

    def asker_within_guarantee(self) -> bool:
        remaining = self.remaining(self._ask.queue)
        tested = (left for kind, left in remaining.items() if self._all_types or kind in self._ask.resources)
        return bool(remaining) and min(tested, default=0) >= 0

    def _overdrawn(self, remaining: Mapping[str, int]) -> bool:
        if self._all_types:
            return any(remaining.values()) and max(remaining.values()) <= 0
        return any(left < 0 and kind in self._ask.resources for kind, left in remaining.items())
