"""Every rule, and which pods the rules cannot tell apart."""

from collections.abc import Hashable, Iterable
from importlib import import_module
from operator import attrgetter

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.base import SolverRule
from preemption_planner.rules.floors import Floor
from preemption_planner.rules.problem import Problem

# No problem can state a plan that breaks these, so only the checker has them.
BY_CONSTRUCTION = (Rule.WELL_FORMED, Rule.OPPORTUNISTIC, Rule.SHARED_TYPE, Rule.PURPOSE)

RULES: dict[Rule, SolverRule] = {
    name: import_module(f"{__package__}.catalog.{name.name.lower()}").RULE
    for name in Rule
    if name not in BY_CONSTRUCTION
}
_victim_fields = attrgetter(*sorted({name for rule in RULES.values() for name in rule.victim_fields}))


def ask_key(state: ClusterState, ask: Ask) -> Hashable:
    """Equal for asks that have one answer when each is asked about alone."""
    return tuple([rule.ask_key(state, ask) for rule in RULES.values()])


def joint_key(state: ClusterState, ask: Ask) -> Hashable:
    """Equal for asks that can swap places in a plan for many."""
    return ask_key(state, ask), *[rule.joint_key(state, ask) for rule in RULES.values()]


def victim_key(state: ClusterState, row: int) -> Hashable:
    """Equal for allocations of which a legal plan may evict either."""
    return _victim_fields(state.table.rows[row]), *[rule.victim_key(state, row) for rule in RULES.values()]


def sentence(name: Rule, problem: Problem, conflicting: Iterable[Floor] = ()) -> str:
    return RULES[name].sentence(problem, [floor for floor in conflicting if floor.rule is name])
