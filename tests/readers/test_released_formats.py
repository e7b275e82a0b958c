"""Files as format 1 was first written. They are never regenerated: later releases must open them whole."""

import gzip
import json

from cases import DATA

from preemption_planner import check, load, report
from preemption_planner.models.readers.plans import read_plans

FORMAT_1 = DATA / "format-1"


def written(name):
    return json.loads(gzip.decompress((FORMAT_1 / name).read_bytes()))


def holds(new, old):
    """Later releases may add keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_snapshot_opens_whole():
    assert holds(load(FORMAT_1 / "snapshot.json.gz").to_native(), written("snapshot.json.gz"))


def test_plans_open_whole_and_are_still_legal():
    snapshot, plans = load(FORMAT_1 / "snapshot.json.gz"), read_plans(FORMAT_1 / "plans.json.gz")
    assert holds([plan.model_dump(mode="json") for plan in plans], written("plans.json.gz")["results"])
    assert [check(snapshot, plan) for plan in plans] == [[]] * 6


def test_a_dataset_is_answered():
    assert report(FORMAT_1 / "dataset.jsonl.gz").summary.cases == 3
