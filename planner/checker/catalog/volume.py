"""Each ask's volumes can be reached from its node, are free, and can be attached there."""

from collections.abc import Iterable, Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.neighbours import ANYWHERE, SAME_NODE, neighbours, victims_near
from preemption_planner.checker.plan import CheckedPlan, titles
from preemption_planner.models.entries import Allocation, Ask, Node, Resident
from preemption_planner.models.index.selectors import UsingVolume, constraints_of


class VolumeCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for ask, node, own in plan.constrained():
            for volume in own.volumes:
                if not volume.is_reachable(node.id, node.labels):
                    yield f"the volume {volume.claim} of {ask.title} cannot be used from {node.id}"
                if volume.exclusive and (
                    users := neighbours(plan, ask, node, UsingVolume("claim", volume.claim), ANYWHERE)
                ):
                    yield f"{titles(users)} would use {volume.claim}, which {ask.title} cannot share"
            for limit in (limit for limit in node.attach_limits if own.claims_of(limit.driver)):
                users = neighbours(plan, ask, node, UsingVolume("driver", limit.driver), SAME_NODE)
                attached = _claims([pod for pod in users if not isinstance(pod, Ask)], limit.driver)
                wanted = _claims([ask, *users], limit.driver)
                if len(wanted) > limit.count and not own.claims_of(limit.driver) <= attached:
                    over = f"{len(wanted)} volumes of {limit.driver}, and can attach {limit.count}"
                    yield f"with {ask.title}, {node.id} would have {over}"

    def obstacles(self, plan: CheckedPlan, ask: Ask, node: Node) -> Iterator[Allocation]:
        for volume in (volume for volume in constraints_of(ask).volumes if volume.exclusive):
            yield from victims_near(plan, node, UsingVolume("claim", volume.claim), ANYWHERE)


def _claims(pods: Iterable[Resident], driver: str) -> set[str]:
    return {claim for pod in pods for claim in constraints_of(pod).claims_of(driver)}


CHECK = VolumeCheck()
