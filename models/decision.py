"""The bare answer of a heuristic or the solver, before it is priced and written up as a plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from preemption_planner.models.plan import Status


@dataclass(frozen=True)
class Decision:
    """Everything is named by id. `cancelled` lists the asks that lose their reservation."""

    status: Status
    placements: Mapping[str, str] = field(default_factory=dict)
    victims: tuple[str, ...] = ()
    cancelled: tuple[str, ...] = ()
    gave_up_at: str | None = None
    reason: str | None = None
    warnings: tuple[str, ...] = ()
