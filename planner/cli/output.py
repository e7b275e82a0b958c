"""Results go to standard output; warnings and progress to standard error."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

import click

from preemption_planner.models.text import printable

if TYPE_CHECKING:
    from pydantic import BaseModel

T = TypeVar("T")
MOST_WARNINGS = 20


def warn(warnings: Iterable[str]) -> None:
    distinct = list(dict.fromkeys(warnings))
    for warning in distinct[:MOST_WARNINGS]:
        click.echo(f"warning: {printable(warning)}", err=True)
    if len(distinct) > MOST_WARNINGS:
        click.echo(
            f"warning: and {len(distinct) - MOST_WARNINGS:,} more, which the JSON output has", err=True
        )


def with_progress(work: Iterable[T], total: int | None = None, unit: str = "question") -> Iterable[T]:
    """The bar appears on a terminal, once the work has taken a second."""
    from tqdm import tqdm

    return tqdm(work, total=total, unit=unit, delay=1, leave=False, disable=None)


def print_json(results: Iterable["BaseModel"], **more: object) -> None:
    from preemption_planner.models.files import as_json

    click.echo(as_json({"results": [result.model_dump(mode="json") for result in results], **more}), nl=False)
