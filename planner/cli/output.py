"""Results go to standard output; warnings and progress to standard error."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

import click

from preemption_planner.models.text import printable

if TYPE_CHECKING:
    from pydantic import BaseModel

T = TypeVar("T")
MOST_WARNINGS = 20
SECONDS_BETWEEN_LOG_LINES = 30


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


@contextmanager
def progress_of(total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and now and then a line in a log. Call what it gives with how much is done."""
    from tqdm import tqdm

    logged = monotonic()

    def reached(done: int) -> None:
        nonlocal logged
        bar.update(done - bar.n)
        if bar.disable and monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
            logged = monotonic()
            click.echo(f"{done:,}{f' of {total:,}' if total else ''}{unit} done", err=True)

    with tqdm(total=total, unit=unit, delay=1, leave=False, disable=None) as bar:
        yield reached


def print_json(results: Iterable["BaseModel"], **more: object) -> None:
    from preemption_planner.models.files import as_json

    click.echo(as_json({"results": [result.model_dump(mode="json") for result in results], **more}), nl=False)


@contextmanager
def interruptible() -> Iterator[Callable[[Iterable[Any]], Iterator[Any]]]:
    """Ctrl-C ends the search in hand, and the command prints what it has. A second one stops it at once.

    It gives a function that passes work on, with progress, until there is an interrupt.
    """
    from tqdm import tqdm

    from preemption_planner.solver.deadline import MONITOR, Monitor

    line = tqdm(bar_format="{elapsed} {desc}", delay=1, leave=False, disable=None, miniters=0)

    def show(status: str | None) -> None:
        line.set_description_str(status or line.desc, refresh=False)
        line.update(0)

    def interrupt(_number: int, _frame: object) -> None:
        if monitor.interrupted:
            raise KeyboardInterrupt
        monitor.interrupted = True

    def until_interrupted(work: Iterable[Any]) -> Iterator[Any]:
        items = list(work)
        for number, item in enumerate(with_progress(items) if len(items) > 1 else items):
            if number and monitor.interrupted:
                warn([f"interrupted: {len(items) - number:,} of {len(items):,} questions were not answered"])
                break
            yield item
        line.clear()

    monitor = Monitor(show)
    with ExitStack() as undo:
        undo.callback(line.close)
        undo.callback(MONITOR.reset, MONITOR.set(monitor))
        if current_thread() is main_thread():
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        yield until_interrupted
    if monitor.interrupted:
        raise KeyboardInterrupt
