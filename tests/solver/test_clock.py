"""Short time limits are kept free of full garbage collections."""

import gc

import pytest

from preemption_planner.solver.clock import without_long_pauses


@pytest.mark.parametrize(("limit", "collects"), [(1, False), (60, True)])
def test_only_a_short_limit_puts_off_full_collections(limit, collects):
    gc.collect()
    # The collector waits until the old objects have grown by a quarter.
    many = len(gc.get_objects()) + 200_000
    with without_long_pauses(limit):
        before = gc.get_stats()[2]["collections"]
        kept = [[] for _ in range(many)]
        assert (gc.get_stats()[2]["collections"] > before) == collects
    del kept


def test_overlapping_plans_leave_the_collector_as_it_was():
    thresholds = gc.get_threshold()
    first, second = without_long_pauses(1), without_long_pauses(1)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == thresholds
