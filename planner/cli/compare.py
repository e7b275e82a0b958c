"""`compare`: a heuristic's victims beside the best legal ones."""

import click

from preemption_planner.cli import options as shared
from preemption_planner.cli.output import print_json, warn, with_progress
from preemption_planner.cli.source import Source, snapshot_source


@click.command("compare")
@snapshot_source
@shared.question_options
@shared.together_option
@shared.heuristic_option
@shared.heuristic_options
@shared.objective_option
@shared.time_limit_option
@shared.rewind_option
@shared.format_option("table", "json")
@click.option("--html", metavar="FILE", help="Also write the comparison as one self-contained page.")
def command(
    source: Source,
    asked: shared.Asked,
    heuristic: str,
    options: dict[str, str],
    objective: str,
    time_limit: float,
    rewind: bool,
    form: str,
    html: str | None,
) -> None:
    """Set YuniKorn's victims beside the best legal plan's.

    With no question, every open one is answered on its own.
    """
    from preemption_planner.comparison.registry import heuristic_for
    from preemption_planner.comparison.verdicts import compare_with
    from preemption_planner.models.files import refuse_unwritable, write_text
    from preemption_planner.planning.request import requests_for
    from preemption_planner.tables.comparisons import comparisons_table

    if html is not None:
        refuse_unwritable(html, [source.snapshot, source.queues, source.ca_file])
    chosen = heuristic_for(heuristic, options)
    state = source.state(rewound=rewind)
    requests = requests_for(state, asked.questions(state, chosen), objective, time_limit)
    comparisons = [compare_with(request, chosen) for request in with_progress(requests)]
    warn([*state.source.warnings, *(warning for both in comparisons for warning in both.warnings)])
    if html is not None:
        from preemption_planner.pages.page import comparisons_page

        write_text(html, comparisons_page(state.snapshot(), comparisons))
    if form == "json":
        print_json(comparisons)
    else:
        click.echo(comparisons_table(state, comparisons))
