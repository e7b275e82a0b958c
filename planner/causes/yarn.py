"""Why one round of YARN lost. The round's own figures arrive in its plan's `reason`."""

from preemption_planner.causes.names import YarnQuirk
from preemption_planner.causes.setback import Setback, pods_and_size, without_slots
from preemption_planner.models.amounts import counted, describe, lacking, total
from preemption_planner.models.plan import Cause


def yarn_cause(setback: Setback) -> Cause:
    heuristic = setback.heuristic
    if not setback.victims and setback.verdict == "missed":
        has_debt = heuristic.gave_up_at in ("round-budget", "containers", "in-queue")
        quirk = YarnQuirk.NOTHING_TO_TAKE if has_debt else YarnQuirk.NOTHING_DUE
        return quirk.because(f"{heuristic.reason or 'takes the ask to fit already'}; {setback.best_plan()}")
    if useless := [pod for pod in setback.victims if pod.execution == "opportunistic"]:
        victims = counted(len(setback.victims), "victim")
        return YarnQuirk.OPPORTUNISTIC_VICTIMS.because(
            f"{len(useless):,} of its {victims} ran as opportunistic and freed nothing: "
            f"{pods_and_size(useless)}"
        )
    if setback.verdict in ("short", "missed"):
        return _too_little(setback)
    if setback.faults:
        fault = setback.faults[0]
        return YarnQuirk.OTHER_RULES.because(f"knows nothing of the rule {fault.rule}: {fault.message}")
    return YarnQuirk.RANK_AND_AGE.because(
        f"takes the youngest containers of the lowest-ranking apps, and {setback.difference()}"
    )


def _least_needed(setback: Setback) -> dict[str, int]:
    """What the asks that the best plan starts lack on its nodes. If it starts none, the first ask's size."""
    ledger, wanted = setback.ledger, dict[str, list[dict[str, int]]]()
    for key, node in setback.optimal.placements.items():
        wanted.setdefault(node, []).append(ledger.asks[key].resources)
    if not wanted:
        return setback.asks[0].resources
    sums = {ledger.node_number[node]: total(sizes) for node, sizes in wanted.items()}
    return total(lacking(size, ledger.free_on(node, size)) for node, size in sums.items())


def _too_little(setback: Setback) -> Cause:
    freed, placed = total(pod.resources for pod in setback.victims), len(setback.optimal.placements)
    if missing := lacking(_least_needed(setback), freed):
        yardstick = f"the best plan needs to start {counted(placed, 'ask')}" if placed else "the ask"
        return YarnQuirk.FREES_TOO_LITTLE.because(
            f"{setback.heuristic.reason}; that is {describe(missing)} less than {yardstick}"
        )
    nodes = counted(len({pod.node for pod in setback.victims}), "node")
    result = setback.faults[0].message if setback.faults else f"the best plan starts {counted(placed, 'ask')}"
    return YarnQuirk.SCATTERED_VICTIMS.because(
        f"frees {describe(without_slots(freed))} on {nodes}, without regard to where it is needed; {result}"
    )
