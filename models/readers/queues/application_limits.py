"""`maxapplications`: which waiting applications may not start yet."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from preemption_planner.models.policy.limits import EVERYONE
from preemption_planner.models.snapshot import Snapshot, lineage

# A queue's path, then `queue`, `user` or `group`, then the user's or group's name.
Tally = tuple[str, str, str]


class Submitter(NamedTuple):
    queue: str
    user: str
    groups: tuple[str, ...]


class OwnerLimit(NamedTuple):
    users: Sequence[str]
    groups: Sequence[str]
    most: int


@dataclass
class ApplicationLimits:
    """By queue path. Zero is no limit."""

    of_queue: dict[str, int] = field(default_factory=dict)
    of_owners: dict[str, list[OwnerLimit]] = field(default_factory=dict)

    def held_back(
        self, running: Iterable[Submitter], waiting: Mapping[str, Submitter], reported: Mapping[str, int]
    ) -> set[str]:
        """The waiting applications that would pass a limit. `reported` is the scheduler's own count."""
        binding = cache(self._binding)
        counts = Counter(tally for submitter in running for tally in binding(submitter))
        counts |= Counter({(path, "queue", ""): number for path, number in reported.items()})
        return {
            app
            for app, submitter in waiting.items()
            if any(counts[tally] >= most for tally, most in binding(submitter).items())
        }

    def applied_to(self, snapshot: Snapshot) -> Snapshot:
        """For sources without application states: an application runs if one of its pods does."""
        running = {a.app: Submitter(a.queue, a.user, a.groups) for a in snapshot.allocations}
        waiting = {a.app: Submitter(a.queue, a.user, a.groups) for a in snapshot.asks if a.app not in running}
        held = self.held_back(running.values(), waiting, {})
        asks = tuple(
            ask.model_copy(update={"over_application_limit": True}) if ask.app in held else ask
            for ask in snapshot.asks
        )
        return snapshot.model_copy(update={"asks": asks})

    def _binding(self, submitter: Submitter) -> dict[Tally, int]:
        chain = lineage(submitter.queue)
        limits = [(path, limit) for path in chain for limit in self.of_owners.get(path, ())]
        found = {(path, "queue", ""): self.of_queue.get(path, 0) for path in chain}
        for name in (submitter.user, EVERYONE):
            for path, limit in limits:
                if name in limit.users:
                    found.setdefault((path, "user", submitter.user), limit.most)
        if not any(submitter.user in limit.users for _, limit in limits):
            group = self._tracked_group(chain, submitter.groups)
            found |= {(path, "group", group): limit.most for path, limit in limits if group in limit.groups}
        return {tally: most for tally, most in found.items() if most}

    def _tracked_group(self, chain: Sequence[str], groups: Sequence[str]) -> str:
        """An application counts against one group: the first of its own that a limit names, leaf first."""
        for path in chain:
            named = [group for limit in self.of_owners.get(path, ()) for group in limit.groups]
            for group in named:
                if group in groups:
                    return group
            if EVERYONE in named:
                break
        return EVERYONE
