"""Recordings of the whole real scheduler, played on loopback frame by frame."""

import json
import lzma
from contextlib import closing, contextmanager
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from cases import DATA
from replay import replaying

from preemption_planner.models.readers.statedump.scheduler_url import SchedulerClient
from preemption_planner.watching.metrics import Metrics
from preemption_planner.watching.store import Retention, writing
from preemption_planner.watching.watcher import Watcher


@cache
def recording(name):
    return json.loads(lzma.decompress((DATA / f"tape-{name}.json.xz").read_bytes()))


class Tape:
    """It stays at `frame` until that is changed. `edit` may change any reply."""

    def __init__(self, name, frames=None):
        self.frames, self.evictions = frames or recording(name)["frames"], recording(name)["evictions"]
        self.frame, self.edit = 0, lambda path, body: (200, json.dumps(body).encode())
        self.records = {
            (frame["events"]["InstanceUUID"], frame["events_start"] + number): record
            for frame in self.frames
            for number, record in enumerate(frame["events"]["EventRecords"] or ())
        }

    def answer(self, path):
        frame, url = self.frames[self.frame], urlsplit(path)
        if url.path == "/debug/fullstatedump":
            return self.edit(url.path, frame["statedump"])
        query, buffer = dict(parse_qsl(url.query)), frame["events"]
        start, count = int(query["start"]), int(query["count"])
        keys = (
            range(start, min(start + count, buffer["HighestID"] + 1)) if start >= buffer["LowestID"] else ()
        )
        records = [self.records[key] for n in keys if (key := (buffer["InstanceUUID"], n)) in self.records]
        return self.edit(url.path, buffer | {"EventRecords": records or None})

    def truth(self):
        return sorted((each["victim"]["uid"], (each["ask"] or {}).get("uid")) for each in self.evictions)


@contextmanager
def watching(answer, path, keep=10**9, size=2**30):
    """Yields a function that takes one step, with no rest between dumps, and the requests so far."""
    with replaying(answer) as (url, seen), closing(SchedulerClient(url)) as client:
        with writing(path, Retention(keep, size)) as store:
            watcher = Watcher(client, store, Metrics(), 5, lambda preemption: None, lambda message: None)

            def step(**options):
                watcher._next_dump = 0
                watcher.step(60, 60, **options)

            yield step, seen


def play(tape, path, frames=None, *, finish=True, **retention):
    """Returns how many dumps were taken."""
    with watching(tape.answer, path, **retention) as (step, seen):
        for tape.frame in range(len(tape.frames)) if frames is None else frames:
            step()
        if finish:
            step(is_last=True)
    return sum("dump" in path for _, path, _ in seen)


def evictions_in(found):
    return sorted((victim.id, each.ask and each.ask.id) for each in found.results for victim in each.victims)
