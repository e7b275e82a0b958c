import gzip
import json
import textwrap

import pytest
from cases import lines
from click.testing import CliRunner

from preemption_planner import InputError, lint
from preemption_planner.cli.main import cli

FAULTY = """\
partitions:
  - name: default
    queues:
      - name: root
        queues:
          - name: prod
            resources:
              guaranteed: {vcore: 8}
              max: {vcore: 4}
            properties:
              preemption.dealy: 10s
"""


def found(tmp_path, content):
    path = tmp_path / "queues.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return lint(path)


@pytest.mark.parametrize("case", lines("configs"), ids=lambda case: case["name"])
def test_it_refuses_what_the_scheduler_refuses(case, tmp_path):
    result = found(tmp_path, case["text"])
    assert result.accepted == case["name"].startswith("accepted")
    assert all(finding.line for finding in result.findings)


@pytest.mark.parametrize(
    ("content", "shift"),
    [
        (FAULTY, 0),
        (FAULTY.replace("\n", "\r\n").encode("utf-8-sig"), 0),
        (gzip.compress(FAULTY.encode()), 0),
        ("kind: ConfigMap\ndata:\n  queues.yaml: |\n" + textwrap.indent(FAULTY, "    "), 3),
        ("spec:\n  values:\n    any:\n      queues.yaml: |\n" + textwrap.indent(FAULTY, " " * 8), 4),
    ],
    ids=["bare", "windows", "gzip", "config map", "any wrapper"],
)
def test_lines_are_those_of_the_file(tmp_path, content, shift):
    findings = found(tmp_path, content).findings
    assert [(each.severity, each.line - shift) for each in findings] == [("error", 8), ("warning", 11)]
    assert "preemption.delay" in findings[1].message


@pytest.mark.parametrize("content", [b"\xff\x00\x01", b"<html><title>502</title>", b"[" * 5000])
def test_a_file_that_cannot_be_read_is_one_error(tmp_path, content):
    with pytest.raises(InputError, match="queues.yaml"):
        found(tmp_path, content)


def test_the_exit_status_tells_refusal_from_warnings_and_from_a_missing_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.yaml").write_text(FAULTY)
    (tmp_path / "odd.yaml").write_text(FAULTY.replace("vcore: 8", "vcore: 2"))

    def run(*arguments):
        return CliRunner().invoke(cli, ["lint", *arguments])

    assert [run(*files).exit_code for files in (["odd.yaml"], ["odd.yaml", "bad.yaml"], ["no.yaml"])] == [
        0,
        1,
        2,
    ]
    assert "bad.yaml:8" in run("bad.yaml").stdout
    assert json.loads(run("odd.yaml", "--format", "json").stdout)["results"][0]["accepted"]
