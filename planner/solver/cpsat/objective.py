"""A cost function's levels as CP-SAT expressions over counts of victims."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from ortools.sat.python import cp_model

from preemption_planner.rules.cost import DISPLACED, FRACTIONAL, CostFunction
from preemption_planner.solver.cpsat.lexicographic import Level, Term, exact_sum, weighted

# Lost work only breaks ties at this resolution.
AGE_STEPS = 2**14


@dataclass(frozen=True)
class VictimClass:
    """Interchangeable units as one count, in the order in which they are taken. `rows` is one of them."""

    units: list[int]
    rows: Sequence[int]
    count: Term


def cost_signature(cost_function: CostFunction, levels: Sequence[str], rows: Sequence[int]) -> Hashable:
    """Equal for units that are interchangeable on these levels."""
    first = cost_function.state.table.rows[rows[0]]
    own = {"apps": first.app, DISPLACED: first.id}
    return tuple(own.get(level) or cost_function.figure(level, rows) for level in levels)


def cost_levels(
    model: cp_model.CpModel,
    cost_function: CostFunction,
    name: str,
    victim_classes: Sequence[VictimClass],
    displaced: Level | None = None,
) -> list[Level]:
    """One named level. Only a fractional one may need several expressions. `displaced` replaces its bound."""
    if name == DISPLACED and displaced:
        return [displaced]
    terms = [victim_class.count for victim_class in victim_classes]
    if name == "over_budget":
        return [_over_budget(model, cost_function, victim_classes)]
    if name == "apps":
        hit = _any_of(
            model, victim_classes, [cost_function.state.table.rows[b.rows[0]].app for b in victim_classes]
        )
        return [Level(sum(hit.values()), len(hit))]
    figures = [cost_function.figure(name, victim_class.rows) for victim_class in victim_classes]
    if name == "top_priority":
        hit = _any_of(model, victim_classes, figures)
        ladder = [hit[priority] for priority in sorted(set(figures))]
        for lower, higher in zip(ladder, ladder[1:], strict=False):  # noqa: RUF007
            model.add_implication(higher, lower)
        return [Level(sum(ladder), len(ladder))]
    if name in FRACTIONAL:
        return exact_sum(model, terms, [Fraction(figure) for figure in figures])
    scale = AGE_STEPS / (max(figures, default=0) or 1) if name == "age" else 1
    return [weighted(terms, [round(figure * scale) for figure in figures])]


def _any_of(
    model: cp_model.CpModel, victim_classes: Sequence[VictimClass], labels: Sequence[Hashable]
) -> dict[Hashable, cp_model.IntVar]:
    """For each label, a flag that is set if a victim class with that label loses a unit."""
    flags = {label: model.new_bool_var("") for label in dict.fromkeys(labels)}
    for victim_class, label in zip(victim_classes, labels, strict=True):
        model.add(victim_class.count.var <= victim_class.count.top * flags[label])
    return flags


def budget_losses(cost_function: CostFunction, victim_classes: Sequence[VictimClass]) -> dict[int, Level]:
    """By budget number, how many members it loses."""
    terms: dict[int, list[Term]] = {}
    for victim_class in victim_classes if cost_function.state.source.budgets else ():
        for row in victim_class.rows:
            for number in cost_function.state.budgets_of.get(row, ()):
                terms.setdefault(number, []).append(victim_class.count)
    return {number: weighted(members, [1] * len(members)) for number, members in terms.items()}


def _over_budget(
    model: cp_model.CpModel, cost_function: CostFunction, victim_classes: Sequence[VictimClass]
) -> Level:
    overruns = []
    for number, lost in budget_losses(cost_function, victim_classes).items():
        overruns.append(Term(model.new_int_var(0, lost.top, ""), lost.top))
        model.add(overruns[-1].var >= lost.expr - cost_function.state.budget_left[number])
    return weighted(overruns, [1] * len(overruns))
