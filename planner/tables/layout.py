"""Wrapped lines and tables. All text passes through here, so no name can drive the terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from textwrap import wrap

from tabulate import tabulate

from preemption_planner.models.text import printable

WIDTH = 100
Cell = Sequence[str]


@dataclass(frozen=True)
class Row:
    """Each cell is a list of lines. `notes` run under the row, across the table."""

    cells: Sequence[Cell]
    notes: Sequence[str] = ()


def wrapped(lines: Iterable[str], width: int = WIDTH, hang: int = 2) -> str:
    """A line that is too long goes on `hang` columns further in than it began."""
    parts = []
    for line in map(printable, lines):
        indent = " " * min(len(line) - len(line.lstrip()) + hang, width // 2)
        parts += wrap(line, width, subsequent_indent=indent, break_on_hyphens=False) or [""]
    return "\n".join(parts)


def _widths(headers: Sequence[str], rows: Sequence[Row]) -> list[int]:
    """The widest columns give way first. tabulate pads each header and each gap by two."""
    least = [len(header) + 2 for header in headers]
    widths = [
        min(WIDTH, max([low, *(len(printable(line)) for row in rows for line in row.cells[column])]))
        for column, low in enumerate(least)
    ]
    while sum(widths) + 2 * (len(widths) - 1) > WIDTH:
        widths[max(range(len(widths)), key=lambda n: (widths[n] > least[n], widths[n]))] -= 1
    return widths


def table(headers: Sequence[str], rows: Sequence[Row], *, spaced: bool = False) -> str:
    headers = [wrapped([header], 24).split("\n")[0] for header in headers]
    widths = _widths(headers, rows)
    cells = [[wrapped(*pair) for pair in zip(row.cells, widths, strict=True)] for row in rows]
    lines = iter(tabulate(cells, headers, disable_numparse=True, preserve_whitespace=True).split("\n"))
    text = list(islice(lines, 2))
    for row, wrapped_cells in zip(rows, cells, strict=True):
        text += islice(lines, 1 + max(cell.count("\n") for cell in wrapped_cells))
        text += [wrapped(f"  {note}" for note in row.notes)] * bool(row.notes) + [""] * spaced
    return "\n".join(line.rstrip() for line in text).rstrip()


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
