"""Minimising several levels in order with CP-SAT, exactly and repeatably."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from fractions import Fraction

from ortools.sat.python import cp_model

from preemption_planner.solver.deadline import Deadline

Expr = cp_model.LinearExpr | int
# Presolve takes longer than the search below this many variables.
TINY = 48
# A solve of so few deterministic seconds is over before anybody would miss a signal.
BRIEF = 0.05


@dataclass(frozen=True)
class Level:
    """An integer expression between 0 and `top`."""

    expr: Expr
    top: int


@dataclass(frozen=True)
class Term:
    """A variable between 0 and `top`."""

    var: cp_model.IntVar
    top: int


@dataclass
class Solved:
    """`values` is by variable index. With none, `finished` means that there is no solution.

    `floor` is a lexicographic lower bound on the leading levels.
    """

    values: list[int] | None = None
    finished: bool = False
    floor: list[int] = field(default_factory=list)

    def __getitem__(self, var: cp_model.IntVar) -> int:
        return self.values[var.index] if self.values else 0


def weighted(terms: Sequence[Term], weights: Sequence[int]) -> Level:
    used = [(term, weight) for term, weight in zip(terms, weights, strict=True) if weight]
    expr = cp_model.LinearExpr.weighted_sum([term.var for term, _ in used], [weight for _, weight in used])
    return Level(expr, sum(term.top * weight for term, weight in used))


def exact_sum(model: cp_model.CpModel, terms: Sequence[Term], weights: Sequence[Fraction]) -> list[Level]:
    """Levels that order solutions exactly as the weighted sum does, however fine the fractions.

    Rounding the weights would forfeit the proof. Instead the sum is written out in digits of a base
    that fits 64 bits, with carries, and the digits are minimised from the top.
    """
    scale = math.lcm(*(weight.denominator for weight in weights))
    whole = [int(weight * scale) for weight in weights]
    divisor = math.gcd(*whole) or 1
    whole = [weight // divisor for weight in whole]
    base = 2 ** max(1, 36 - sum(term.top for term in terms).bit_length())
    digits: list[Level] = []
    carry = Level(0, 0)
    while max(whole, default=0) >= base:
        low = weighted(terms, [weight % base for weight in whole])
        top = (low.top + carry.top) // base
        digit, out = model.new_int_var(0, base - 1, ""), model.new_int_var(0, top, "")
        model.add(low.expr + carry.expr == out * base + digit)
        digits.append(Level(digit, base - 1))
        carry, whole = Level(out, top), [weight // base for weight in whole]
    high = weighted(terms, whole)
    return [Level(high.expr + carry.expr, high.top + carry.top), *reversed(digits)]


def _stages(levels: Sequence[Level], largest: int) -> list[list[Level]]:
    """Runs of levels that can be folded into one objective no larger than `largest`."""
    stages: list[list[Level]] = []
    size = 0
    for level in levels:
        size *= level.top + 1
        if not stages or size > largest:
            stages.append([])
            size = level.top + 1
        stages[-1].append(level)
    return stages or [[]]


def _place_values(stage: Sequence[Level]) -> list[int]:
    return [math.prod(level.top + 1 for level in stage[n + 1 :]) for n in range(len(stage))]


def _folded_ceiling(stage: Sequence[Level], ceiling: Sequence[int]) -> int:
    """The largest folded value whose levels are lexicographically at most `ceiling`."""
    value, free = 0, False
    for number, (level, place) in enumerate(zip(stage, _place_values(stage), strict=True)):
        free = free or number >= len(ceiling) or ceiling[number] > level.top
        value += place * (level.top if free else ceiling[number])
    return value


def minimise(
    model: cp_model.CpModel,
    levels: Sequence[Level],
    deadline: Deadline,
    *,
    work: float = math.inf,
    ceiling: Sequence[int] = (),
    thorough: bool = False,
) -> Solved:
    """Solutions above `ceiling`, which bounds the leading levels, are of no interest.

    `work` caps each stage in CP-SAT's deterministic seconds, so that it cuts at the same place on
    every machine. `thorough` spends more on the linear relaxation, which pays on models with choices.
    """
    size = len(model.proto.variables)
    solved, contested = Solved(), True
    for stage in _stages(levels, 2**48 if size <= TINY else 2**22):
        places = _place_values(stage)
        objective = cp_model.LinearExpr.weighted_sum([level.expr for level in stage], places)
        remaining = ceiling[len(solved.floor) :] if contested else ()
        if remaining:
            model.add(objective <= _folded_ceiling(stage, remaining))
        model.minimize(objective)
        # CP-SAT looks at the time rarely while it loads and presolves a large model.
        seconds = deadline.left - size * 60e-6
        if seconds <= 0:
            return solved
        solver = _solver(size, seconds, work, thorough)
        status = solver.solve(model) if size <= TINY / 2 or work <= BRIEF else _solve(solver, model, deadline)
        if status == cp_model.MODEL_INVALID:
            raise RuntimeError(f"invalid model: {model.validate()}")
        if status == cp_model.INFEASIBLE:
            return Solved(finished=True)
        if status != cp_model.UNKNOWN:
            solved.values = list(solver.response_proto.solution)
        least = max(0, math.floor(solver.best_objective_bound * (1 - 1e-12) + 1e-3))
        value = solver.value(objective) if status == cp_model.OPTIMAL else least
        reached = [value // place % (level.top + 1) for level, place in zip(stage, places, strict=True)]
        contested = contested and reached == list(remaining[: len(reached)])
        solved.floor += reached
        if status != cp_model.OPTIMAL:
            return solved
        if len(solved.floor) < len(levels):
            for level, figure in zip(stage, reached, strict=True):
                model.add(level.expr == figure)
            hint(model, dict(enumerate(solved.values or ())))
    solved.finished = True
    return solved


def _solve(solver: cp_model.CpSolver, model: cp_model.CpModel, deadline: Deadline) -> cp_model.CpSolverStatus:
    """Python handles a signal only between its own steps, so the solver runs in another thread."""
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(solver.solve, model)
        try:
            while not (wait([status], 0.1).done or deadline.monitor.interrupted):
                deadline.monitor.show(None)
        finally:
            # A request that comes before the search has begun is lost, so it is repeated.
            while not status.done():
                solver.stop_search()
                wait([status], 0.02)
    return status.result()


def hint(model: cp_model.CpModel, values: dict[int, int]) -> None:
    """Start from these values, by variable index."""
    model.clear_hints()  # type: ignore[no-untyped-call]
    model.proto.solution_hint.vars.extend(list(values))
    model.proto.solution_hint.values.extend(list(values.values()))


def _solver(size: int, seconds: float, work: float, thorough: bool) -> cp_model.CpSolver:
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    parameters.num_workers = 1
    parameters.max_time_in_seconds = seconds
    parameters.max_deterministic_time = work
    # The default gap is compared in floats, where large objectives lose their last digits.
    parameters.absolute_gap_limit = 0
    parameters.cp_model_presolve = size > TINY
    parameters.linearization_level = 2 if thorough else 1
    parameters.catch_sigint_signal = False
    if not thorough:
        parameters.cp_model_probing_level = 0
        parameters.symmetry_level = 0
    return solver
