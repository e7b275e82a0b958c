"""`explain`: why this pod, why no preemption, and what would fix it."""

import click

from preemption_planner.cli import options as shared
from preemption_planner.cli.output import print_json, warn, with_progress
from preemption_planner.cli.source import Source, snapshot_source


@click.command("explain")
@snapshot_source
@shared.question_options
@shared.together_option
@shared.spare_option
@shared.rewind_option
@shared.heuristic_option
@shared.heuristic_options
@shared.objective_option
@shared.time_limit_option
@shared.format_option("table", "json")
def command(
    source: Source,
    asked: shared.Asked,
    spare: tuple[str, ...],
    rewind: bool,
    heuristic: str,
    options: dict[str, str],
    objective: str,
    time_limit: float,
    form: str,
) -> None:
    """Say why a pod is stuck or evicted, and what would fix it.

    With no question, every open one is explained. Pods that are stuck for one reason share an entry.
    """
    from preemption_planner.comparison.registry import heuristic_for
    from preemption_planner.explaining.explanation import entry_key, explanation_of
    from preemption_planner.explaining.wording import grouped
    from preemption_planner.planning.request import requests_for, rewound
    from preemption_planner.tables.explanations import explanations_text

    chosen, original = heuristic_for(heuristic, options), source.state()
    state = rewound(original) if rewind else original
    requests = requests_for(state, asked.questions(state, chosen), objective, time_limit, spare)
    groups = [[request] for request in requests]
    if form == "table":
        groups = grouped(with_progress(requests), lambda request: entry_key(request, original))
    found = [explanation_of(group[0], chosen, original) for group in with_progress(groups)]
    warn([*state.source.warnings, *(warning for why in found for warning in why.warnings)])
    if form == "json":
        print_json(found)
    else:
        questions = ([request.question for request in group] for group in groups)
        click.echo(explanations_text(state, list(zip(found, questions, strict=True))))
