"""From a running ResourceManager's URL alone to the containers that it then marks and kills."""

import json

import pytest
from click.testing import CliRunner
from resource_manager import CAPACITY, as_xml, harness
from yarn_scenarios import WORKED, play, rounds, scenarios

from preemption_planner import load
from preemption_planner.cli.main import cli

pytestmark = pytest.mark.resourcemanager


@pytest.fixture(scope="module")
def rm(tmp_path_factory):
    with harness(tmp_path_factory.mktemp("rm")) as running:
        yield running


def victims(url, *options):
    result = CliRunner().invoke(cli, ["compare", url, "--format", "json", *options], catch_exceptions=False)
    [both] = json.loads(result.stdout)["results"]
    assert (both["heuristic"]["planner"], both["optimal"]["proven"]) == ("yarn", True)
    return {victim["id"] for victim in both["heuristic"]["victims"]}


@pytest.mark.parametrize(
    ("name", "standby"),
    [("YARN-2113", False), ("YARN-9007", False), ("YARN-9007", True), ("priority_first-12", False)],
)
def test_compare_shows_the_containers_that_it_marks(rm, name, standby):
    scenario = scenarios()[name]
    with rm.cluster(scenario["site"], scenario["capacity"], scenario["nodes"], standby=standby) as url:
        play(rm, scenario["steps"])
        first, at_rest = victims(url, "--option", "rounds=1"), victims(url)
        real = rounds(rm)
    assert first
    assert (first, at_rest) == (set(real["marked"]), set(real["killed"]))


def test_capacities_as_amounts_are_read_as_it_reads_them(rm, tmp_path):
    amounts = {
        "root.batch.capacity": "[memory=20480,vcores=20]",
        "root.web.capacity": "[memory=12288,vcores=12]",
    }
    capacity = WORKED["YARN-9007"]["capacity"] | {CAPACITY + key: value for key, value in amounts.items()}
    (path := tmp_path / "capacity-scheduler.xml").write_text(as_xml(capacity))
    with rm.cluster({}, capacity, WORKED["YARN-9007"]["nodes"]) as url:
        told, worked_out = (
            {q.path: q.guaranteed for q in load(url, queues=given).queues} for given in (None, path)
        )
    assert told == worked_out
    assert told["root.web"] == {"memory": 12 * 2**30}
