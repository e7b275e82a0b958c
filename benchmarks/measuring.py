"""Timing, peak memory and fresh processes, and the lines that the benchmarks print."""

import gc
import json
import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def timed(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, float]:
    start = time.perf_counter()
    result = work(*arguments, **options)
    return result, time.perf_counter() - start


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def fresh(work: Callable[..., T], *arguments: Any) -> T:
    """In a new process, so that no cache is warm and the peak memory is this job's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def parsing(path: Path, repeats: int = 3) -> tuple[float, float]:
    """The yardstick: the best time of `json.loads` with the collector off; and its peak memory."""
    text = path.read_text()
    gc.disable()
    return min(timed(json.loads, text)[1] for _ in range(repeats)), peak_megabytes()


def show(label: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{label:<44} {figure:<50} {target:<14} {verdict}".rstrip(), flush=True)


def command_seconds(*arguments: object) -> float:
    words = [sys.executable, "-m", "preemption_planner", *map(str, arguments)]
    return timed(subprocess.run, words, check=True, capture_output=True)[1]
