"""The further changes without which YuniKorn would refuse a remedy's queue settings."""

from collections.abc import Collection, Iterator, Sequence

from preemption_planner.explaining.remedies.adjustment import exactly
from preemption_planner.models.amounts import parse_quantity, spell
from preemption_planner.models.edits import Edit, edited
from preemption_planner.models.index.queue_tree import QueueTree
from preemption_planner.models.policy.consistency import (
    APPLICATIONS,
    Contradiction,
    contradictions,
)
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.models.text import listed

MOST_ROUNDS = 100
_NOUNS = {
    "guaranteed": "the guarantee",
    "max": "the max",
    "limits": "a limit",
    APPLICATIONS: "maxapplications",
}


def new_contradictions(before: QueueTree, after: QueueTree) -> list[Contradiction]:
    known = {(each.queue, each.field, each.bounding, each.bound) for each in contradictions(before)}
    return [c for c in contradictions(after) if (c.queue, c.field, c.bounding, c.bound) not in known]


def consequences(before: QueueTree, snapshot: Snapshot, edits: Sequence[Edit]) -> list[Edit]:
    """A dynamic queue must be listed, and what bounds a changed amount must make room for it."""
    edits = [edit for edit in edits if edit.section == "queues"]
    above = dict.fromkeys(
        queue.path for edit in edits for queue in before.chain(edit.names[0]) if queue.dynamic
    )
    found = [Edit(section="queues", names=[path], path=["dynamic"], value=False) for path in above]
    chosen, further = {(edit.names[0], *edit.path) for edit in edits}, dict[object, Edit]()
    for _ in range(MOST_ROUNDS if edits else 0):
        after = QueueTree(edited(snapshot, [*edits, *found, *further.values()]).queues)
        if not (faults := new_contradictions(before, after)):
            break
        further |= {(edit.names[0], *edit.path): edit for edit in _mending(before, after, faults[0], chosen)}
    return [*found, *further.values()]


def _mending(
    before: QueueTree, tree: QueueTree, fault: Contradiction, chosen: Collection[object]
) -> Iterator[Edit]:
    def edit(path: str, steps: Sequence[str | int], value: int | str) -> Edit:
        return Edit(section="queues", names=[path], path=list(steps), value=value)

    if isinstance(fault.needed, int):
        yield edit(fault.bounding, fault.bound, fault.needed)
        return
    for kind, needed in fault.needed.items():
        own = tree[fault.bounding].guaranteed.get(kind, 0)
        is_lowered = (fault.bounding, "guaranteed", kind) in chosen and own < before[
            fault.bounding
        ].guaranteed.get(kind, own + 1)
        if fault.bound != ("guaranteed",) or not is_lowered:
            yield edit(fault.bounding, [*fault.bound, kind], spell(kind, needed))
            continue
        # The remedy lowers this guarantee, so those below it shrink in proportion.
        for path in tree.subtree(fault.bounding)[1:]:
            if (amount := tree[path].guaranteed.get(kind)) and not tree[path].dynamic:
                yield edit(path, ["guaranteed", kind], spell(kind, amount * own // needed))


def consequence_words(edits: Sequence[Edit], scheduler: str) -> str:
    figures: dict[str, list[str]] = {}
    for edit in (edit for edit in edits if edit.path != ["dynamic"]):
        kind, noun = str(edit.path[-1]), _NOUNS[str(edit.path[0])]
        figure = f"{edit.value}" if kind == APPLICATIONS else exactly(kind, parse_quantity(kind, edit.value))
        figures.setdefault(f"{noun} of {edit.names[0]} to", []).append(figure)
    clauses = [f"{lead} {listed(parts, len(parts))}" for lead, parts in figures.items()]
    return f"; for {scheduler} to accept that, set {listed(clauses)}" if clauses else ""
