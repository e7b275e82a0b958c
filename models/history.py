"""What a history says: the preemptions that really happened, and their totals."""

from typing import Literal

from pydantic import Field

from preemption_planner.models.amounts import NOTHING, Size
from preemption_planner.models.plan import Cause, Fault, LostWork, Plan, Result, Verdict, Victim
from preemption_planner.models.question import Question

PreemptionKind = Literal["queue", "required-node", "quota", "unknown"]


class Asker(Result):
    id: str
    name: str | None = None
    app: str = ""
    queue: str = ""
    resources: Size = NOTHING

    @property
    def title(self) -> str:
        return self.name or self.id


class Preemption(Result):
    """Times are Unix seconds on the scheduler's clock. With no `optimal`, it could not be judged."""

    id: int = 0
    time: float
    kind: PreemptionKind
    ask: Asker | None = None
    queue: str | None = Field(default=None, description="The ask's, or the one that was above its max")
    node: str | None = Field(default=None, description="Where the ask was meant to start")
    victims: list[Victim]
    lost_work: LostWork = LostWork()
    started: float | None = None
    wasted: bool = Field(default=False, description="The ask had not started 60 s after the victims left")
    stranded: bool = Field(default=False, description="It is wasted, and the ask is still pending")
    optimal: Plan | None = None
    verdict: Verdict | None = None
    cause: Cause | None = None
    faults: list[Fault] = Field(default_factory=list)
    avoidable_victims: int = 0
    engine_agrees: bool | None = Field(default=None, description="Whether our engine has this outcome")
    warnings: list[str] = Field(default_factory=list)

    @property
    def gravity(self) -> tuple[bool, int, float]:
        """Higher for a worse one."""
        return self.cause is not None, self.avoidable_victims, self.time

    @property
    def question(self) -> Question:
        return Question(ask=self.ask.id) if self.ask else Question(queue=self.queue)


class Gap(Result):
    """A time for which evidence was lost."""

    start: float
    end: float
    message: str


class Flow(Result):
    """What one queue lost to another. With no `for_queue`, it was to its own max, or to an unknown ask."""

    for_queue: str | None
    from_queue: str
    victims: int
    core_hours: float


class Loop(Result):
    """A pod's replacements were evicted one after another. `pod` is the latest."""

    pod: str
    app: str
    queue: str
    evictions: int
    time: float


class HistorySummary(Result):
    """Of the preemptions that were asked for. The history covers `start` to `end`."""

    start: float | None
    end: float | None
    preemptions: int
    evictions: int
    avoidable_victims: int
    wasted_evictions: int
    lost_work: LostWork
    wasted_work: LostWork
    verdicts: dict[Verdict, int]
    causes: dict[str, int]
    engine_agrees: int
    engine_differs: int
    flows: list[Flow]
    stranded: list[int] = Field(description="The ids of those preemptions")
    loops: list[Loop]
    gaps: list[Gap]


class History(Result):
    results: list[Preemption]
    summary: HistorySummary
