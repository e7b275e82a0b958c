"""The steps that YARN's decisions carry in their trace."""

from dataclasses import dataclass

from preemption_planner.models.decision import Step


@dataclass(frozen=True)
class MonitorRound(Step):
    """One round of the monitor. With `had_debt` a queue or a user owed room, whether or not it gave any."""

    had_debt: bool
