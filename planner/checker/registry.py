"""Every rule's check."""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from preemption_planner.checker.base import Check
from preemption_planner.checker.plan import CheckedPlan
from preemption_planner.models.entries import Pod
from preemption_planner.models.plan import Fault
from preemption_planner.models.rule_names import Rule, all_rules

# Where several rules are broken, the plainest are named first.
_FIRST = (Rule.WELL_FORMED, Rule.ROOM, Rule.QUEUE_MAX)
_THEN = (Rule.PREEMPTION_DISABLED, Rule.USER_SHARE)

CHECKS: dict[Rule, Check] = {
    name: import_module(f"{__package__}.catalog.{name.name.lower()}").CHECK
    for name in all_rules(*_FIRST, *_THEN)
}


def fault(rule: Rule, message: str) -> Fault:
    return Fault(rule=rule.value, message=message)


@cache
def _overriding(method: str) -> list[tuple[Rule, Callable[..., str | None]]]:
    own = (
        name for name, check in CHECKS.items() if getattr(type(check), method) is not getattr(Check, method)
    )
    return [(name, getattr(CHECKS[name], method)) for name in own]


def first_fault(method: Callable[..., str | None], plan: CheckedPlan, *pods: Pod) -> Fault | None:
    """The first answer of any check to one of the methods of `Check`."""
    for name, answer in _overriding(method.__name__):
        if message := answer(plan, *pods):
            return fault(name, message)
    return None
