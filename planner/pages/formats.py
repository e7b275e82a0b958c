"""A finished run as a table, Markdown, JSON or CSV. Each comes in pieces, so that no report is held whole."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from textwrap import indent

from tabulate import tabulate

from preemption_planner.models.text import listed, printable
from preemption_planner.pages.sections import Section, all_sections, sentences
from preemption_planner.reporting.results import BadCase, CaseResult
from preemption_planner.reporting.run import Run
from preemption_planner.tables.layout import wrapped

_LONGEST_CELL = 300
# Markup of any dialect, and the marks by which a renderer finds addresses, mentions and emoji in bare text.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&$#@!]|(?<=www)\.|:(?=\S)", re.IGNORECASE)
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")


def _laid_out(section: Section, style: str, escape: Callable[[str], str]) -> str:
    def cell(text: str) -> str:
        return escape(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}...")

    return tabulate(
        [list(map(cell, row)) for row in section.rows],
        list(map(cell, section.headers)),
        tablefmt=style,
        colalign=["left" if side == "l" else "right" for side in section.align],
        disable_numparse=True,
    )


def as_table(run: Run) -> Iterator[str]:
    yield wrapped(sentences(run.summary)) + "\n"
    for section in all_sections(run.summary, run.tally.timing()):
        lines = [printable(section.title), _laid_out(section, "simple", printable), section.note]
        yield "\n" + "\n".join(filter(None, lines)) + "\n"


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def as_markdown(run: Run) -> Iterator[str]:
    yield f"# Preemption report: {_markdown(listed(run.datasets))}\n"
    for sentence in sentences(run.summary):
        yield f"\n{_markdown(sentence)}\n"
    for section in all_sections(run.summary, run.tally.timing()):
        parts = [f"## {_markdown(section.title)}", _laid_out(section, "pipe", _markdown), section.note]
        yield "\n" + "\n\n".join(filter(None, parts)) + "\n"


def as_json(run: Run) -> Iterator[str]:
    """The `Report` model, with one result a line."""
    rest = run.report(keep_results=False).model_dump(mode="json", exclude={"results"})
    yield f'{{\n  "format": {rest.pop("format")},\n  "results": ['
    separator = "\n"
    for found in run.journal:
        for answer in found.answers:
            yield f"{separator}    {json.dumps(answer.result.model_dump(mode='json'))}"
            separator = ",\n"
    yield "\n  ]"
    for key, value in rest.items():
        yield f',\n  "{key}": {indent(json.dumps(value, indent=2), "  ").lstrip()}'
    yield "\n}\n"


_COLUMNS: dict[str, Callable[[CaseResult], object]] = {
    "verdict": lambda r: r.verdict,
    "proven": lambda r: str(r.optimal.proven).lower(),
    "cause": lambda r: r.cause.name if r.cause else "",
    "cost": lambda r: r.harm.cost,
    "needless_victims": lambda r: r.harm.needless_victims,
    "unmet": lambda r: r.harm.unmet,
    "heuristic_status": lambda r: r.heuristic.status,
    "optimal_status": lambda r: r.optimal.status,
    "heuristic_victims": lambda r: r.heuristic_outcome.victims,
    "optimal_victims": lambda r: r.optimal_outcome.victims,
    "heuristic_core_hours": lambda r: round(r.heuristic.lost_work.core_hours, 3),
    "optimal_core_hours": lambda r: round(r.optimal.lost_work.core_hours, 3),
    "heuristic_gpu_hours": lambda r: round(r.heuristic.lost_work.gpu_hours, 3),
    "optimal_gpu_hours": lambda r: round(r.optimal.lost_work.gpu_hours, 3),
    "message": lambda r: r.cause.message if r.cause else "",
}


def _csv_line(cells: Iterable[object]) -> str:
    """An apostrophe keeps text from being a formula, also for a spreadsheet that splits at semicolons."""
    line = io.StringIO()
    safe = (_FORMULA.sub(r"\1'", printable(cell)) if isinstance(cell, str) else cell for cell in cells)
    csv.writer(line, lineterminator="\n").writerow(safe)
    return line.getvalue()


def _identity(case: CaseResult | BadCase, heuristic: str | None) -> list[str]:
    kind, subject = next(iter(case.question.model_dump().items())) if case.question else ("", "")
    return [
        case.name,
        case.family,
        kind,
        subject if isinstance(subject, str) else " ".join(subject),
        heuristic or "",
    ]


def as_csv(run: Run) -> Iterator[str]:
    yield _csv_line(["name", "family", "question", "subject", "heuristic", *_COLUMNS])
    for found in run.journal:
        for result in (answer.result for answer in found.answers):
            figures = (figure(result) for figure in _COLUMNS.values())
            yield _csv_line([*_identity(result, result.heuristic.planner), *figures])
        for bad in found.errors:
            cells = dict.fromkeys(_COLUMNS, "") | {"verdict": "error", "message": bad.error}
            yield _csv_line([*_identity(bad, bad.heuristic), *cells.values()])


FORMATS = {"table": as_table, "json": as_json, "csv": as_csv, "markdown": as_markdown}
