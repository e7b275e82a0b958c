"""One self-contained HTML page, for a report or for the comparisons on one snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from preemption_planner.models.amounts import counted, describe_size
from preemption_planner.models.ledger import ledger_of
from preemption_planner.models.plan import Comparison
from preemption_planner.models.snapshot import Snapshot
from preemption_planner.models.text import printable
from preemption_planner.reporting import charts, sections
from preemption_planner.reporting.answering import Answer, Answers
from preemption_planner.reporting.harm import gravity, harm_of
from preemption_planner.reporting.results import VERDICTS, CaseResult, HeuristicFigures
from preemption_planner.reporting.run import Run
from preemption_planner.reporting.scene import Scene, scene_of, victims_shown
from preemption_planner.reporting.tally import Tally
from preemption_planner.tables import wording
from preemption_planner.tables.comparisons import MEANINGS

MOST_PICTURES = 25


@dataclass(frozen=True)
class Picture:
    title: str
    result: CaseResult
    scene: Scene


def _picture(answer: Answer) -> Picture:
    assert answer.scene
    return Picture(answer.title, answer.result, Scene.model_validate_json(answer.scene))


def _as_text(value: object) -> object:
    """Escaping keeps a name from being markup. This keeps it from reversing or hiding the text around it."""
    return printable(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        wording=wording,
        victims_shown=victims_shown,
        describe_size=describe_size,
        counted=counted,
        colours=charts.COLOURS,
        dark=charts.DARK,
        meanings=MEANINGS,
    )
    return environment


def _charts(key: str, name: str, figures: HeuristicFigures) -> list[tuple[str, Markup]]:
    largest = sorted(figures.families.items(), key=lambda pair: -pair[1].cases)[: charts.MOST_BARS - 1]
    rows = [("all cases", figures), *(largest if len(largest) > 1 else [])]
    drawn = [(f"Verdicts on {name}", charts.verdict_chart(f"{key}-verdicts", rows))] if figures.cases else []
    if costliest := figures.causes[: max(len(rows), 8)]:
        drawn.append(("The costliest causes", charts.cause_chart(f"{key}-causes", costliest)))
    return drawn


def report_page(run: Run) -> str:
    summary, chapters = run.summary, list[dict[str, Any]]()
    for number, (name, figures) in enumerate(summary.heuristics.items()):
        group = run.tally.overall[name]
        pictured = {answer.result.cause.name for answer in group.worst if answer.result.cause}
        others = [
            a for a in group.worst_of_each_cause() if a.result.cause and a.result.cause.name not in pictured
        ]
        chapters.append(
            {
                "name": name,
                "charts": _charts(str(number), name, figures),
                "worst": list(map(_picture, group.worst)),
                "others": list(map(_picture, others[:MOST_PICTURES])),
            }
        )
    side_by_side = list(summary.heuristics.items())
    headline, *remarks = sections.sentences(summary)
    return (
        _environment()
        .get_template("report.html")
        .render(
            headline=headline,
            remarks=remarks,
            verdicts=[verdict for verdict in VERDICTS if any(f.verdicts[verdict] for _, f in side_by_side)],
            overview=charts.verdict_chart("overview", side_by_side) if len(side_by_side) > 1 else None,
            chapters=chapters,
            troubles=sections.troubles(summary),
            tables=sections.figure_sections(summary, run.tally.timing()),
            warnings=list(summary.warnings),
        )
    )


def comparisons_page(snapshot: Snapshot, comparisons: Sequence[Comparison]) -> str:
    """The comparisons are of one heuristic. The costliest come first, and identical asks share a picture."""
    ledger = ledger_of(snapshot)
    results = [CaseResult(**dict(both), name="", family="", harm=harm_of(both)) for both in comparisons]
    alike = wording.grouped(
        results, lambda result: (wording.row_key(ledger, result.question), result.verdict)
    )
    alike.sort(key=lambda group: (gravity(group[0].harm), bool(group[0].optimal.victims)), reverse=True)
    pictures = [
        Picture(wording.subject(ledger, first.question, 1 + len(rest))[0], first, scene_of(ledger, first))
        for first, *rest in alike[:MOST_PICTURES]
    ]
    headline, drawn = wording.NOTHING_OPEN, []
    if len(results) == 1:
        headline = _about_one(pictures[0])
        sides = {
            wording.scheduler(results[0].heuristic): results[0].heuristic,
            "Best legal plan": results[0].optimal,
        }
        if any(plan.victims for plan in sides.values()):
            drawn = [
                (
                    "Victims",
                    charts.victim_chart(
                        "0", results[0].verdict, {side: p.cost.victims for side, p in sides.items()}
                    ),
                )
            ]
    elif results:
        name, tally = (
            results[0].heuristic.planner,
            Tally([results[0].heuristic.planner], results[0].optimal.objective),
        )
        tally.add(Answers(answers=[Answer(result=result, title="") for result in results]))
        figures = tally.summary().heuristics[name]
        lost = sum(bool(result.harm.cost) for result in results)
        scheduler = wording.scheduler(results[0].heuristic)
        headline = f"{scheduler} loses to the best legal plan on {lost:,} of {len(results):,} questions."
        drawn = _charts("0", scheduler, figures)
    return (
        _environment()
        .get_template("comparisons.html")
        .render(
            headline=headline,
            remarks=[f"The {wording.INDEPENDENT}."] if len(results) > 1 else [],
            verdicts=[
                verdict
                for verdict in VERDICTS
                if len(results) > 1 and any(r.verdict == verdict for r in results)
            ],
            charts=drawn,
            pictures=pictures,
            unpictured=sum(map(len, alike[MOST_PICTURES:])),
            warnings=list(
                dict.fromkeys([*snapshot.warnings, *(w for both in comparisons for w in both.warnings)])
            ),
        )
    )


def _about_one(picture: Picture) -> str:
    result = picture.result
    return f"{picture.title}: {MEANINGS[result.verdict].format(wording.scheduler(result.heuristic))}."
