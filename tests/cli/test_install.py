"""The package as users get it: installed outside the checkout, beside a `models.py` of their own."""

import os
import shutil
import subprocess
import sys

import pytest
from cases import REPOSITORY, SPARK, spark_answers

pytestmark = pytest.mark.install


TYPED = """
from typing import assert_type
import preemption_planner
from preemption_planner import Ask, Node, Plan, Queue, Snapshot, plan

ask = Ask(id="web", app="shop", queue="root.a", resources={"cpu": "500m"}, groups=["dev"])
nodes = [Node(id="n1", capacity={"cpu": 4, "memory": "8Gi"}, labels={"zone": "a"})]
snapshot = Snapshot(queues=[Queue(path="root.a", max={"cpu": 2})], nodes=nodes, asks=[ask])
assert_type(plan(snapshot.replace(asks=[ask.replace(priority=1)]), ask="web"), Plan)
assert_type(snapshot.nodes[0].capacity["cpu"], int)
Node(id=1, capacity={})  # type: ignore[arg-type]
Node(id="n1", capacity=4)  # type: ignore[arg-type]
preemption_planner.plann  # type: ignore[attr-defined]
"""


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", REPOSITORY)
    return next((folder / "dist").glob("*.whl"))


def git_url(_folder):
    return f"git+{REPOSITORY.resolve().as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_command_prints_the_six_verdicts(source, tmp_path):
    scripts, work = tmp_path / "venv" / "bin", tmp_path / "work"
    run(sys.executable, "-m", "venv", scripts.parent)
    run(scripts / "pip", "install", "--quiet", "--no-compile", source(tmp_path))
    work.mkdir()
    (work / "models.py").write_text("raise SystemExit('the wrong models')")
    shutil.copy(SPARK / "statedump.json", work)
    options = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(work)}}
    lines = run(scripts / "preemption-planner", "compare", "statedump.json", **options).splitlines()
    for expected in spark_answers():
        assert any(line.startswith(expected["name"]) and line.endswith(expected["verdict"]) for line in lines)
    assert "excess" in run(scripts / "preemption-planner", "report", "scenarios", **options)
    (work / "models.py").unlink()
    (work / "typed.py").write_text(TYPED)
    run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--python-executable",
        scripts / "python",
        "typed.py",
        cwd=work,
    )
