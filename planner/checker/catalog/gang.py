"""A gang starts whole and dies whole, but for pinned members when a node shrinks."""

from collections.abc import Iterator

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan, grouped, titles


class GangCheck(Check):
    def faults(self, plan: CheckedPlan) -> Iterator[str]:
        for members in grouped(plan.asks, lambda ask: [ask.gang_key] if ask.gang else []).values():
            left = [member for member in members if member.id not in plan.node_of]
            if 0 < len(left) < len(members):
                yield f"a gang of {members[0].app} would start without {titles(left)}"
        evicted, is_shrink = {victim.id for victim in plan.victims}, plan.question.node is not None
        for member in {victim.gang_key: victim for victim in plan.victims if victim.gang}.values():
            mates = plan.state.gang_mates(member)
            if spared := [
                mate for mate in mates if mate.id not in evicted and not (mate.pinned and is_shrink)
            ]:
                yield f"{member.title} is in a gang with {titles(spared)}, which would die too"


CHECK = GangCheck()
