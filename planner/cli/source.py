"""The SNAPSHOT argument and the options that say how to read it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from preemption_planner.cli.options import bundled

if TYPE_CHECKING:
    from preemption_planner.models.index.state import ClusterState
    from preemption_planner.models.snapshot import Snapshot


@dataclass(frozen=True)
class Source:
    snapshot: str
    queues: str | None = None
    partition: str | None = None
    gang: tuple[str, ...] = ()
    ca_file: str | None = None
    now: str | None = None

    def load(self) -> "Snapshot":
        from preemption_planner.models.readers.loading import load

        return load(
            self.snapshot,
            queues=self.queues,
            partition=self.partition,
            gang=self.gang,
            ca_file=self.ca_file,
            now=self.now,
        )

    def state(self, *, rewound: bool = False) -> "ClusterState":
        from preemption_planner.models.index.state import state_of
        from preemption_planner.models.rewind import rewind

        return state_of(rewind(self.load()) if rewound else self.load())


_PARAMETERS = (
    click.argument("snapshot"),
    click.option(
        "--queues",
        metavar="FILE",
        help="Use this queue configuration: a queues.yaml, a ConfigMap, Helm values, or 'default'.",
    ),
    click.option("--partition", metavar="NAME", help="The partition to read, if there are several."),
    click.option(
        "--gang",
        metavar="SELECTOR",
        multiple=True,
        help="Running pods of one application that match these labels die together. Repeatable.",
    ),
    click.option("--ca-file", metavar="FILE", help="Certificates to trust when SNAPSHOT is a server."),
    click.option("--now", metavar="TIME", help="The snapshot's time, as Unix seconds or ISO 8601."),
)


snapshot_source = bundled("source", Source, _PARAMETERS)
