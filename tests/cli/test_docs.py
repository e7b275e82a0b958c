"""The manual shows what the product prints, and its links lead somewhere."""

import re
import shlex

import pytest
from cases import REPOSITORY, SPARK
from click.testing import CliRunner

from preemption_planner.cli.main import cli

PAGES = {path.name: path for path in (REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md"))}
ON_THE_BUNDLED_DUMP = ["README.md", "explain.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)$", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ON_THE_BUNDLED_DUMP)
def test_commands_print_what_is_shown(page, monkeypatch):
    monkeypatch.chdir(SPARK)
    assert blocks(page, "console")
    for command, shown in (block.split("\n", 1) for block in blocks(page, "console")):
        assert CliRunner().invoke(cli, shlex.split(command)[2:]).stdout == shown


@pytest.mark.parametrize("page", [*ON_THE_BUNDLED_DUMP, "usage.md"])
def test_examples_print_what_their_comments_say(page, monkeypatch, capsys):
    monkeypatch.chdir(SPARK)
    (example,) = blocks(page, "python")
    exec(example, {})  # noqa: S102
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", example)


def test_links_lead_to_files_and_headings():
    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)
