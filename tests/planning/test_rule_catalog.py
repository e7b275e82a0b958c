"""Every rule has all its parts, and reads no more of a pod than it says."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from cases import REPOSITORY
from small_cases import FEATURES, small_case

from preemption_planner import Allocation, Ask, load
from preemption_planner.checker import catalog as checks
from preemption_planner.checker.registry import CHECKS
from preemption_planner.models.index.state import state_of
from preemption_planner.models.rule_names import Rule
from preemption_planner.rules import catalog as rules
from preemption_planner.rules.registry import RULES

ASK_HOOKS = ("blocks", "denies_preemption", "nodes", "quotas", "victims", "floors")


def modules(package):
    return {path.stem for path in Path(package.__file__).parent.glob("[a-z]*.py")}


def test_every_rule_has_its_modules_and_its_line_in_the_manual():
    assert modules(checks) == {name.name.lower() for name in Rule}
    assert modules(rules) == {name.name.lower() for name in RULES}
    manual = (REPOSITORY / "docs" / "rules.md").read_text(encoding="utf-8")
    assert [name for name in Rule if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("name", [n for n in Rule if n is not Rule.SHARED_TYPE])
def test_every_check_tests_something(name):
    assert vars(type(CHECKS[name])).keys() & {"faults", "denial", "objection", "excess"}


def plain(answer):
    if isinstance(answer, np.ndarray):
        return answer.tolist()
    return answer if answer is None or isinstance(answer, bool) else list(answer)


def clusters():
    return [load(small_case(seed, "asks", FEATURES[seed % 3 :: 3])[0]) for seed in range(45)]


def one_field_apart(pod, others, model, fixed):
    """The pod with each field in turn as some other pod has it."""
    for name in sorted(model.model_fields.keys() - fixed):
        values = dict.fromkeys(getattr(other, name) for other in others)
        yield from (pod.model_copy(update={name: value}) for value in values if value != getattr(pod, name))


def test_asks_with_one_key_get_one_answer_from_a_rule():
    compared = 0
    for snapshot in clusters():
        state, ask = state_of(snapshot), snapshot.asks[0]
        for twin in one_field_apart(ask, snapshot.asks, Ask, {"id"}):
            for name, rule in RULES.items():
                if rule.ask_key(state, ask) == rule.ask_key(state, twin):
                    compared += 1
                    for hook in ASK_HOOKS:
                        state.cache.clear()
                        ours = plain(getattr(rule, hook)(state, ask))
                        state.cache.clear()
                        theirs = plain(getattr(rule, hook)(state, twin))
                        # A rule that allows everything may say so with None.
                        assert ours == theirs or None in (ours, theirs) and all(ours or theirs), (name, hook)
    assert compared > 3000


def test_allocations_with_one_key_are_let_go_alike():
    compared = 0
    for snapshot in clusters():
        pod = next(pod for pod in snapshot.allocations if pod.execution == "guaranteed")
        others = [*snapshot.allocations, pod.replace(created=snapshot.now, checkpointed=snapshot.now)]
        twins = list(one_field_apart(pod, others, Allocation, {"id", "execution"}))
        twins = [twin.model_copy(update={"id": f"twin{n}"}) for n, twin in enumerate(twins)]
        state = state_of(snapshot.replace(allocations=[*snapshot.allocations, *twins]))
        row, *rows = (state.table.row_of[each.id] for each in (pod, *twins))
        for (name, rule), subject in product(RULES.items(), [*snapshot.asks, *state.nodes, *snapshot.queues]):
            if (mask := rule.victims(state, subject)) is None:
                continue

            def key(row, rule=rule, state=state):
                return [getattr(state.table.rows[row], f) for f in rule.victim_fields], rule.victim_key(
                    state, row
                )

            alike = [other for other in rows if key(other) == key(row)]
            assert (mask[alike] == mask[row]).all(), name
            compared += len(alike)
    assert compared > 10_000
