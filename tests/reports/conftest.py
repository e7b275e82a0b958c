import json
import subprocess
import sys
from pathlib import Path

import pytest
from cases import recorded
from click.testing import CliRunner

from preemption_planner import compare, load
from preemption_planner.cli.main import cli

HERE = Path(__file__).parent


@pytest.fixture
def sample():
    """Twenty recorded cases of all families, with every verdict among them."""
    by_verdict = {case["verdict"]: case for case in recorded() if "verdict" in case}
    return [*recorded()[3:2093:150], *by_verdict.values()]


@pytest.fixture(scope="session")
def undecided():
    """A case that has no verdict at a time limit of 0. Bounds alone settle most."""
    return next(
        case
        for case in recorded()
        if compare(load(case["snapshot"]), **case["question"], time_limit=0).verdict == "unknown"
    )


@pytest.fixture
def dataset(tmp_path):
    def write(cases, name="cases.jsonl"):
        path = tmp_path / name
        path.write_text("".join((c if isinstance(c, str) else json.dumps(c)) + "\n" for c in cases))
        return str(path)

    return write


@pytest.fixture
def run():
    def invoke(*arguments, **options):
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **options)

    return invoke


@pytest.fixture
def rivals(monkeypatch):
    """Makes the heuristics in `rivals.py` importable."""
    monkeypatch.syspath_prepend(HERE)


@pytest.fixture
def start():
    """The command as a process of its own, in the folder of `rivals.py` but without it on the path."""
    started = []

    def begin(*arguments):
        command = [sys.executable, "-P", "-m", "preemption_planner", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=HERE, text=True, start_new_session=True, **pipes))
        return started[-1]

    yield begin
    for process in started:
        process.kill()
        process.communicate()
