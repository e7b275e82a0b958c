"""Answering entries in worker processes on this machine.

A worker holds one entry at a time. So when one dies, the entry that killed it is known, and no other is lost.
"""

import gc
import math
import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from time import monotonic

from preemption_planner.datasets.entry import Entry
from preemption_planner.models.errors import InputError
from preemption_planner.reporting.answering import Packed, answer_entry, failed
from preemption_planner.reporting.settings import Settings

Task = tuple[bytes, Entry]
Finished = Generator[tuple[bytes, Packed], None, None]


def in_this_process(tasks: Iterable[Task], settings: Settings) -> Finished:
    for key, entry in tasks:
        yield key, answer_entry(entry, settings)


def in_workers(tasks: Iterable[Task], settings: Settings, jobs: int, timeout: float | None) -> Finished:
    """Workers start as they are needed, and are gone when the generator is closed."""
    try:
        pickle.dumps(settings)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"a worker can only run a heuristic from the top level of a module: {error}"
        ) from None
    workers: list[_Worker] = []
    try:
        for task in tasks:
            while len(workers) == jobs and all(worker.task for worker in workers):
                yield from _collected(workers)
            if all(worker.task for worker in workers):
                workers.append(_Worker(settings, timeout or math.inf))
            next(worker for worker in workers if not worker.task).begin(task)
        while any(worker.task for worker in workers):
            yield from _collected(workers)
    finally:
        for worker in workers:
            worker.stop()


def _collected(workers: list["_Worker"]) -> Finished:
    busy = [worker for worker in workers if worker.task]
    ready = wait([worker.pipe for worker in busy], timeout=1)
    for worker in busy:
        assert worker.task
        key, entry = worker.task
        if worker.pipe not in ready:
            if monotonic() < worker.deadline:
                continue
            cause = f"no answer within {worker.timeout:g} s, so its worker was stopped"
        else:
            try:
                if packed := worker.receive():
                    yield key, packed
                continue
            except (EOFError, OSError):
                cause = worker.cause_of_death()
        worker.stop()
        workers.remove(worker)
        yield key, failed(entry, cause)


class _Worker:
    def __init__(self, settings: Settings, timeout: float) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.Process(target=_serve, args=(far_end, settings))
        self._process.start()
        far_end.close()
        self.task: Task | None = None
        self.timeout, self.deadline = timeout, math.inf
        self._has_started = False

    def begin(self, task: Task) -> None:
        self.task = task
        if self._has_started:
            # A dead worker shows as the end of its pipe, in `receive`.
            with suppress(OSError):
                self.pipe.send(task[1])
            self.deadline = monotonic() + self.timeout

    def receive(self) -> Packed | None:
        """A worker's first message only says that it has started."""
        packed: Packed | None = self.pipe.recv()
        task, self.task, self._has_started = self.task, None, True
        if packed is None and task:
            self.begin(task)
        return packed

    def cause_of_death(self) -> str:
        self._process.join(5)
        status = self._process.exitcode or 0
        how = f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
        if not self._has_started:
            raise InputError(
                f"a worker could not start ({how}); in a script, call report() under "
                'if __name__ == "__main__", with heuristics that a new process can import'
            )
        return f"its worker died ({how})"

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(pipe: Connection, settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a user's heuristic prints must not end up in the report.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    settings.chosen()
    # What is here by now lives as long as the worker, so the collector need not walk it again and again.
    gc.freeze()
    parent = multiprocessing.parent_process()
    assert parent
    with suppress(EOFError, OSError):
        pipe.send(None)
        # A forked worker holds both ends of its pipe, so only the sentinel tells that the run was killed.
        while parent.sentinel not in wait([pipe, parent.sentinel]):
            pipe.send(answer_entry(pipe.recv(), settings))
