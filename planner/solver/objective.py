"""A tariff's levels as CP-SAT expressions over counts of victims."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from ortools.sat.python import cp_model

from preemption_planner.rules.cost import FRACTIONAL, Tariff
from preemption_planner.solver.lexicographic import Level, Term, exact_sum, weighted

# Lost work only breaks ties at this resolution.
AGE_STEPS = 2**14


@dataclass(frozen=True)
class Batch:
    """Interchangeable units as one count, in the order in which they are taken. `rows` is one of them."""

    units: list[int]
    rows: Sequence[int]
    count: Term


def price_tag(tariff: Tariff, levels: Sequence[str], rows: Sequence[int]) -> Hashable:
    """Equal for units that are interchangeable on these levels."""
    first = tariff.ledger.columns.rows[rows[0]]
    return tuple(first.app if level == "apps" else tariff.figure(level, rows) for level in levels)


def cost_levels(model: cp_model.CpModel, tariff: Tariff, name: str, batches: Sequence[Batch]) -> list[Level]:
    """One named level. Only a fractional one may need more than one expression."""
    terms = [batch.count for batch in batches]
    if name == "over_budget":
        return [_over_budget(model, tariff, batches)]
    if name == "apps":
        hit = _any_of(model, batches, [tariff.ledger.columns.rows[b.rows[0]].app for b in batches])
        return [Level(sum(hit.values()), len(hit))]
    figures = [tariff.figure(name, batch.rows) for batch in batches]
    if name == "top_priority":
        hit = _any_of(model, batches, figures)
        ladder = [hit[priority] for priority in sorted(set(figures))]
        for lower, higher in zip(ladder, ladder[1:], strict=False):  # noqa: RUF007
            model.add_implication(higher, lower)
        return [Level(sum(ladder), len(ladder))]
    if name in FRACTIONAL:
        return exact_sum(model, terms, [Fraction(figure) for figure in figures])
    scale = AGE_STEPS / (max(figures, default=0) or 1) if name == "age" else 1
    return [weighted(terms, [round(figure * scale) for figure in figures])]


def _any_of(
    model: cp_model.CpModel, batches: Sequence[Batch], labels: Sequence[Hashable]
) -> dict[Hashable, cp_model.IntVar]:
    """For each label, a flag that is set if a batch with that label loses a unit."""
    flags = {label: model.new_bool_var("") for label in dict.fromkeys(labels)}
    for batch, label in zip(batches, labels, strict=True):
        model.add(batch.count.var <= batch.count.top * flags[label])
    return flags


def budget_losses(tariff: Tariff, batches: Sequence[Batch]) -> dict[int, Level]:
    """By budget number, how many members it loses."""
    terms: dict[int, list[Term]] = {}
    for batch in batches if tariff.ledger.snapshot.budgets else ():
        for row in batch.rows:
            for number in tariff.budgets.of_row.get(row, ()):
                terms.setdefault(number, []).append(batch.count)
    return {number: weighted(members, [1] * len(members)) for number, members in terms.items()}


def _over_budget(model: cp_model.CpModel, tariff: Tariff, batches: Sequence[Batch]) -> Level:
    overruns = []
    for number, lost in budget_losses(tariff, batches).items():
        overruns.append(Term(model.new_int_var(0, lost.top, ""), lost.top))
        model.add(overruns[-1].var >= lost.expr - tariff.budgets.left[number])
    return weighted(overruns, [1] * len(overruns))
