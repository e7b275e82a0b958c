"""Reports on the recorded cases, and on one and ten times as many generated ones. All are synthetic."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import show, timed

COMMAND = [sys.executable, "-m", "preemption_planner"]
JOBS = 2
MOST_SECONDS = 20
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 12, 1.2
RECORDED = {"agreed": 1018, "optimal": 262, "excess": 340, "missed": 224, "short": 202, "illegal": 47}


@dataclass(frozen=True)
class Usage:
    """`cpu` covers the workers too. `megabytes` is the peak of the largest process."""

    seconds: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu:.1f} s of CPU, {self.megabytes:.0f} MB"


def reported(dataset: str | Path, output: Path) -> Usage:
    """The whole command, with every result written out as JSON."""
    with output.open("wb") as stream:
        arguments = ["report", str(dataset), "--jobs", str(JOBS), "--format", "json", "--fail-on", "error"]
        with subprocess.Popen([*COMMAND, *arguments], stdout=stream) as process:
            (_, status, used), seconds = timed(os.wait4, process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Usage(seconds, used.ru_utime + used.ru_stime, megabytes)


def on_generated(count: int, folder: Path) -> Usage:
    dataset = folder / f"{count}.jsonl.gz"
    subprocess.run([*COMMAND, "generate", "spark", "--count", str(count), "-o", dataset], check=True)
    usage = reported(dataset, folder / "report.json")
    show(f"report, {count:,} spark cases", str(usage))
    return usage


def scales(count: int, folder: Path) -> bool:
    start, few, many = (on_generated(cases, folder) for cases in (1, count, 10 * count))
    # Starting up would flatter the ratio, and other work on the machine would blur one of wall times.
    time_ratio, memory_ratio = (many.cpu - start.cpu) / (few.cpu - start.cpu), many.megabytes / few.megabytes
    in_time, in_memory = time_ratio <= MOST_TIME_RATIO, memory_ratio <= MOST_MEMORY_RATIO
    figure = f"{time_ratio:.1f}x CPU after start-up, {many.seconds / few.seconds:.1f}x wall time"
    show("ten times the cases: time", figure, f"<= {MOST_TIME_RATIO}x", in_time)
    show("ten times the cases: memory", f"{memory_ratio:.2f}x", f"<= {MOST_MEMORY_RATIO}x", in_memory)
    return in_time and in_memory


def matches_the_record(folder: Path) -> bool:
    usage = reported("recorded", folder / "recorded.json")
    summary = json.loads((folder / "recorded.json").read_text())["summary"]
    victims = summary["heuristic_victims"], summary["optimal_victims"]
    is_right = summary["verdicts"] == RECORDED | {"unknown": 0} and victims == (1334, 838)
    in_time = usage.seconds < MOST_SECONDS
    show(f"report, {summary['cases']:,} recorded cases", str(usage), f"< {MOST_SECONDS} s", in_time)
    show("their verdicts and victims", "{:,} victims against {:,}".format(*victims), "as recorded", is_right)
    return is_right and in_time


def main(*, quick: bool = False) -> bool:
    """Print the figures, and say whether every target is met."""
    with TemporaryDirectory() as folder:
        # A child's peak memory starts at its parent's, so this process reads no report until last.
        return all([scales(200 if quick else 1000, Path(folder)), matches_the_record(Path(folder))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="200 and 2,000 cases, not 1,000 and 10,000")
    raise SystemExit(not main(quick=parser.parse_args().quick))
