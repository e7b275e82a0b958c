"""Adding up results, for each heuristic and family, in memory that does not grow with their number."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain

from preemption_planner.models.plan import LostWork, Objective, Plan, Verdict
from preemption_planner.reporting.harm import gravity, harm_sum, is_in_vain, lost, work_beyond, work_sum
from preemption_planner.reporting.results import (
    LOSSES,
    VERDICTS,
    BadCase,
    CaseRun,
    CauseTotal,
    Change,
    Example,
    Figures,
    Harm,
    HeuristicFigures,
    HeuristicTimes,
    PolicyFigures,
    Summary,
    Times,
)
from preemption_planner.reporting.running.answering import Answer, Answers
from preemption_planner.reporting.statistics import Durations, rate

WORST = 5
MOST_FAMILIES = 200
OTHER_FAMILIES = "(other families)"
MOST_ERRORS = 1000
MOST_WARNINGS = 100


def _gravity(answer: Answer) -> tuple[int, float, float]:
    return gravity(answer.result.harm)


def _cause_of(answer: Answer) -> str:
    return answer.result.cause.name if answer.result.cause else answer.result.verdict


def _work(answers: list[Answer], side: str) -> LostWork:
    """The questions of one snapshot may name one victim, which can lose its work only once."""
    if len(answers) == 1:
        plan: Plan = getattr(answers[0].result, side)
        return plan.lost_work
    work = {key: answer.work[key] for answer in answers for key in lost(getattr(answer.result, side))}
    return reduce(work_sum, work.values(), LostWork())


def _example(answer: Answer) -> Example:
    result = answer.result
    return Example(
        name=result.name,
        family=result.family,
        question=result.question,
        title=answer.title,
        verdict=result.verdict,
        cause=_cause_of(answer),
        heuristic_victims=result.heuristic_outcome.victims,
        optimal_victims=result.optimal_outcome.victims,
        harm=result.harm,
    )


def _with_run(figures: PolicyFigures, run: CaseRun) -> PolicyFigures:
    return PolicyFigures(
        workloads=figures.workloads + 1,
        totals=figures.totals.plus(run.totals),
        stranded=figures.stranded + len(run.stranded),
        loops=figures.loops + len(run.loops),
    )


@dataclass
class _Blame:
    worst: Answer
    harm: Harm = field(default_factory=Harm)
    verdicts: Counter[Verdict] = field(default_factory=Counter)

    def total(self) -> CauseTotal:
        cause = self.worst.result.cause
        return CauseTotal(
            name=_cause_of(self.worst),
            link=cause.link if cause else None,
            cases=self.verdicts.total(),
            verdicts={verdict: self.verdicts[verdict] for verdict in LOSSES if self.verdicts[verdict]},
            harm=self.harm,
            worst=_example(self.worst),
        )


class Group:
    """The cases of one heuristic, in one family or in all."""

    def __init__(self) -> None:
        self.verdicts: Counter[Verdict] = Counter()
        self.free_choice = self.free_verdict = 0
        self.unproven = self.heuristic_victims = self.optimal_victims = 0
        self.heuristic_work = self.optimal_work = LostWork()
        self.heuristic_times, self.optimal_times = Durations(), Durations()
        self.worst: list[Answer] = []
        self._blames: dict[str, _Blame] = {}
        self._squares = 0

    def add(self, answers: list[Answer]) -> None:
        """The answers for one snapshot."""
        self._squares += len(answers) ** 2
        blamed: dict[str, list[Answer]] = defaultdict(list)
        for answer in answers:
            result = answer.result
            self.free_choice += result.free_choice is not None
            self.free_verdict += bool(result.free_choice and result.free_choice.verdicts[1:])
            self.verdicts[result.verdict] += 1
            self.unproven += not result.optimal.proven
            self.heuristic_times.add(answer.heuristic_seconds)
            self.optimal_times.add(answer.optimal_seconds)
            if result.verdict in ("optimal", "excess"):
                self.heuristic_victims += result.heuristic_outcome.victims
                self.optimal_victims += result.optimal_outcome.victims
            if result.verdict in LOSSES:
                blame = self._blames.setdefault(_cause_of(answer), _Blame(answer))
                blame.worst = max(blame.worst, answer, key=_gravity)
                blame.harm = harm_sum(blame.harm, result.harm.model_copy(update={"lost_work": LostWork()}))
                blamed[_cause_of(answer)].append(answer)
                blame.verdicts[result.verdict] += 1
                self.worst = sorted([*self.worst, answer], key=_gravity, reverse=True)[:WORST]
        alike = [answer for answer in answers if answer.result.verdict in ("optimal", "excess")]
        self.heuristic_work = work_sum(self.heuristic_work, _work(alike, "heuristic"))
        self.optimal_work = work_sum(self.optimal_work, _work(alike, "optimal"))
        for cause, losses in blamed.items():
            due = _work([answer for answer in losses if not is_in_vain(answer.result)], "optimal")
            needless = Harm(lost_work=work_beyond(_work(losses, "heuristic"), due))
            self._blames[cause].harm = harm_sum(self._blames[cause].harm, needless)

    def _ranked(self) -> list[_Blame]:
        return sorted(self._blames.values(), key=lambda blame: gravity(blame.harm), reverse=True)

    def worst_of_each_cause(self) -> list[Answer]:
        return [blame.worst for blame in self._ranked()]

    def figures(self) -> Figures:
        cases = self.verdicts.total()
        # Questions about one snapshot tend to end alike, so they weigh as one: Kish's effective sample size.
        independent = cases**2 / max(1, self._squares)
        return Figures(
            cases=cases,
            verdicts={verdict: self.verdicts[verdict] for verdict in VERDICTS},
            rates={verdict: rate(self.verdicts[verdict], cases, independent) for verdict in VERDICTS},
            lost=rate(sum(self.verdicts[verdict] for verdict in LOSSES), cases, independent),
            unproven=self.unproven,
            free_choice=self.free_choice,
            free_verdict=self.free_verdict,
            heuristic_victims=self.heuristic_victims,
            optimal_victims=self.optimal_victims,
            heuristic_lost_work=self.heuristic_work,
            optimal_lost_work=self.optimal_work,
            causes=[blame.total() for blame in self._ranked()],
            worst=[_example(answer) for answer in self.worst],
        )

    def times(self) -> Times:
        return Times(heuristic=self.heuristic_times.percentiles(), optimal=self.optimal_times.percentiles())


class Tally:
    def __init__(self, heuristics: list[str], objective: Objective) -> None:
        self.objective = objective
        self.overall = {name: Group() for name in heuristics}
        self._families: dict[str, defaultdict[str, Group]] = {name: defaultdict(Group) for name in heuristics}
        self._skipped: Counter[str] = Counter()
        self._other_victims: Counter[str] = Counter()
        self._warnings: Counter[str] = Counter()
        self._errors: list[BadCase] = []
        self._policies: dict[str, PolicyFigures] = {}
        self._bad = self._idle = 0

    def add(self, found: Answers) -> None:
        self._idle += not (found.answers or found.runs or found.errors or found.skipped)
        for run in found.runs:
            self._policies[run.policy] = _with_run(self._policies.get(run.policy, PolicyFigures()), run)
        self._bad += len({error.question for error in found.errors})
        self._errors += found.errors[: MOST_ERRORS - len(self._errors)]
        self._skipped.update(found.skipped)
        for name in {answer.result.heuristic.planner for answer in found.answers} - self.overall.keys():
            self.overall[name], self._families[name] = Group(), defaultdict(Group)
        first = next(iter(self.overall), None)
        firsts = {a.result.question: a.result for a in found.answers if a.result.heuristic.planner == first}
        for result in (answer.result for answer in found.answers if answer.result.question in firsts):
            differs = set(lost(result.heuristic)) != set(lost(firsts[result.question].heuristic))
            self._other_victims[result.heuristic.planner] += differs
        for name, families in self._families.items():
            if own := [answer for answer in found.answers if answer.result.heuristic.planner == name]:
                family = own[0].result.family
                has_room = family in families or len(families) < MOST_FAMILIES
                self.overall[name].add(own)
                families[family if has_room else OTHER_FAMILIES].add(own)
        warned = [
            *(answer.result.warnings for answer in found.answers),
            *(run.warnings for run in found.runs),
        ]
        for warning in chain(*warned):
            if warning in self._warnings or len(self._warnings) < MOST_WARNINGS:
                self._warnings[warning] += 1

    def drop_unused(self) -> None:
        """The heuristics that met no case, unless none did."""
        if used := [name for name, group in self.overall.items() if group.verdicts]:
            self.overall = {name: self.overall[name] for name in used}

    def summary(self, baseline: Change | None = None) -> Summary:
        heuristics = {
            name: HeuristicFigures(
                **dict(group.figures()),
                skipped=self._skipped[name],
                other_victims=self._other_victims[name],
                families={family: part.figures() for family, part in self._families[name].items()},
            )
            for name, group in self.overall.items()
        }
        first = next(iter(heuristics.values()), None) or Group().figures()
        return Summary(
            cases=first.cases,
            verdicts=first.verdicts,
            heuristic_victims=first.heuristic_victims,
            optimal_victims=first.optimal_victims,
            unproven=first.unproven,
            bad_cases=self._bad,
            idle_snapshots=self._idle,
            objective=self.objective,
            heuristics=heuristics,
            policies=self._policies,
            errors=self._errors,
            warnings=dict(self._warnings.most_common()),
            baseline=baseline,
        )

    def timing(self) -> dict[str, HeuristicTimes]:
        return {
            name: HeuristicTimes(
                **dict(group.times()),
                families={family: part.times() for family, part in self._families[name].items()},
            )
            for name, group in self.overall.items()
        }
