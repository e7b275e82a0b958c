"""Placing asks one after another, each in the cluster that the earlier ones leave."""

from collections.abc import Callable, Sequence
from functools import partial

from preemption_planner.models.entries import Ask
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.cost import CostFunction
from preemption_planner.rules.eligibility import AskEligibility
from preemption_planner.rules.problem import Problem
from preemption_planner.solver.deadline import Deadline
from preemption_planner.solver.joint.problem import AskClass, Assignment, JointProblem
from preemption_planner.solver.single.search import Search
from preemption_planner.solver.single.ties import break_ties

# From the cluster as it is and the plan so far, to what one turn adds, if it can.
Turn = Callable[[ClusterState, Assignment], Assignment | None]


def settle(state: ClusterState, assignment: Assignment) -> ClusterState:
    """Change the state: the victims are gone, and the asks hold their room."""
    for row in assignment.rows:
        state.evict(state.table.rows[row].id)
        state.remove(state.table.rows[row].id)
    for key, node in assignment.placements.items():
        state.assume(key, state.nodes[node].id)
    return state


def play(
    joint: JointProblem,
    assignment: Assignment,
    turns: Sequence[Turn],
    deadline: Deadline,
    *,
    whole_gangs: bool,
) -> Assignment:
    """Add each turn that keeps the plan legal as a whole.

    A turn that is legal by itself can still undo an earlier one's claim or floor. That is rare, so
    turns are checked in runs, and a run that fails is played again one turn at a time.
    """
    state, done, careful_until = settle(joint.state.copy(), assignment), 0, 0
    while done < len(turns) and not deadline.expired:
        run = 1 if done < careful_until else 1 + len(assignment.placements) // 4
        trial, after = assignment, state.copy()
        for turn in turns[done : done + run]:
            if not deadline.expired and (step := turn(after, trial)):
                trial, after = trial.plus(step), settle(after, step)
        if trial is assignment or joint.is_legal(trial, whole_gangs=whole_gangs):
            assignment, state = trial, after
        elif run > 1:
            careful_until = done + run
            continue
        done += run
    return assignment


def take_victims(
    joint: JointProblem,
    problem: Problem,
    asks: Sequence[Ask],
    so_far: Assignment,
    deadline: Deadline,
    *,
    exact: bool,
    ties: bool,
) -> Assignment | None:
    """Solve one turn's problem, keeping clear of the applications that the plan starts."""
    state = problem.state
    apps = {ask.app for ask in asks}
    if apps & state.table.apps[0].keys() and any(state.table.rows[row].app in apps for row in so_far.rows):
        return None
    apps |= {state.asks[key].app for key in state.assumed}
    problem.spared = [*problem.spared, *joint.spared, *joint.rows_of_apps(apps)]
    cost_function = CostFunction(state, joint.objective, soft_budgets=problem.soft_budgets)
    search = Search(problem, cost_function, deadline, exact=exact).run(patient=False)
    if search.best is None:
        return None
    choice = break_ties(search, search.best) if ties else search.best
    node = int(problem.nodes[choice.site])
    return Assignment({ask.id: node for ask in asks}, tuple(problem.rows(choice.units)))


def in_turn(
    joint: JointProblem,
    assignment: Assignment,
    deadline: Deadline,
    *,
    among: Sequence[Ask] | None = None,
    exact: bool = True,
    ties: bool = False,
) -> Assignment:
    """Give each ask that `assignment` leaves out its own best plan, or with `exact` false its greedy one.

    With `among`, only those get a turn, and gangs may be left incomplete.
    """
    stuck: dict[AskClass, int] = {}

    def turn(asks: list[Ask], state: ClusterState, so_far: Assignment) -> Assignment | None:
        ask_class, added = joint.class_of[asks[0].id], Assignment()
        # An ask like one that just failed fails too, until something has changed.
        if stuck.get(ask_class) == len(so_far.placements):
            return None
        stuck[ask_class] = len(so_far.placements)
        for ask in asks:
            eligibility = AskEligibility(state, ask, joint.waived)
            if not joint.class_of[ask.id].may_preempt:
                eligibility.preemption_denied_by = [Rule.RIPE]
            step = take_victims(
                joint, eligibility.problem(), [ask], so_far.plus(added), deadline, exact=exact, ties=ties
            )
            if step is None or (deadline.expired and ask is not asks[-1]):
                return None
            added = added.plus(step)
            state = state if ask is asks[-1] else settle(state.copy(), step)
        return added

    waiting = joint.turns(ask for ask in among or joint.asks if ask.id not in assignment.placements)
    return play(
        joint, assignment, [partial(turn, asks) for asks in waiting], deadline, whole_gangs=among is None
    )
