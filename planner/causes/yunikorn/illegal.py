"""Why queue preemption broke a claim or a guarantee floor."""

from preemption_planner.causes.names import Quirk
from preemption_planner.causes.setback import in_types, pods_and_size
from preemption_planner.checker.victims import breach
from preemption_planner.heuristics.yunikorn.guarantees import counted_guarantees
from preemption_planner.heuristics.yunikorn.queue_preemption import Attempt
from preemption_planner.models.amounts import beyond, describe, lacking, total
from preemption_planner.models.entries import Allocation
from preemption_planner.models.plan import Cause
from preemption_planner.rules.standing import claim_queue


def why_illegal(attempt: Attempt) -> Cause | None:
    """None if the victims that it chose itself break neither."""
    return _broken_claim(attempt) or _broken_floor(attempt)


def _broken_claim(attempt: Attempt) -> Cause | None:
    ledger, ask = attempt.candidates.ledger, attempt.ask
    claim = claim_queue(ledger, ask)
    if claim is None or not attempt.evicted:
        return None
    if over := beyond(claim.guaranteed, ledger.usage[claim.path], ask.resources):
        return Quirk.GATE_COUNTS_CANDIDATES.because(
            f"the ask takes {claim.path} {describe(over)} above its guarantee, but the gate lets it preempt "
            f"because evicting every candidate inside {claim.path} would make up for that"
        )
    if inside := [pod for pod in attempt.evicted if ledger.tree.is_under(pod.queue, claim.path)]:
        return Quirk.INSIDE_CLAIM_QUEUE.because(
            f"evicts {pods_and_size(inside)} from inside {claim.path}, whose guarantee the ask is claiming"
        )
    return None


def _broken_floor(attempt: Attempt) -> Cause | None:
    """Follows the evictions up to the first that breaks a floor."""
    ledger, ask = attempt.candidates.ledger, attempt.ask
    lost: dict[str, dict[str, int]] = {}
    for pod in attempt.evicted:
        chain, surplus, broken = [q for q in ledger.tree.chain(pod.queue) if q.guaranteed], {}, []
        for queue in chain:
            usage, before = ledger.usage[queue.path], lost.get(queue.path, {})
            least = {kind: amount for kind, amount in queue.guaranteed.items() if kind in ask.resources}
            surplus[queue.path] = lacking({k: usage.get(k, 0) - before.get(k, 0) for k in least}, least)
            lost[queue.path] = total([before, pod.resources])
            protected = not ledger.tree.is_under(ask.queue, queue.path)
            if protected and (why := breach(queue.path, "guarantee", usage, lost[queue.path], least)):
                broken.append((queue.path, why))
        if broken:
            return _floor_cause(attempt, pod, surplus, *broken[0])
    return None


def _floor_cause(
    attempt: Attempt, pod: Allocation, surplus: dict[str, dict[str, int]], path: str, why: str
) -> Cause:
    """`surplus` is how far each queue above the pod was over its guarantee just before the pod was taken."""
    tree, asking_leaf = attempt.candidates.ledger.tree, attempt.ask.queue
    counted = [queue.path for queue in counted_guarantees(tree, pod.queue, asking_leaf)]
    if path not in counted:
        return Quirk.NAME_PREFIX.because(
            f"takes {path} for an ancestor of {asking_leaf}, because the name starts the same, and "
            f"evicts {pod.title} without testing its guarantee; {why}"
        )
    if surplus[path]:
        return Quirk.LAST_VICTIM_OVERSHOOTS.because(
            f"evicts {pod.title} ({in_types(pod.resources, surplus[path])}) because {path} is still "
            f"{describe(surplus[path])} above its guarantee beforehand; {why}"
        )
    other = max(counted, key=lambda queue: bool(surplus[queue]))
    return Quirk.ONE_LEVEL_SUFFICES.because(
        f"evicts {pod.title} because {other} is {describe(surplus[other])} above its guarantee; {why}"
    )
