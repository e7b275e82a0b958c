"""Asks that have triggered preemption: whom they wait for, and whether that will be enough."""

from preemption_planner.models.amounts import Amounts, beyond, counted, describe, lacking, minus, total
from preemption_planner.models.entries import Ask
from preemption_planner.models.explanation import UnderWay
from preemption_planner.models.index.state import ClusterState
from preemption_planner.models.text import listed
from preemption_planner.planning.plan_builder import as_victims


def under_way(state: ClusterState, ask: Ask) -> UnderWay:
    """A snapshot does not say whom a pod was evicted for, so its victims are the marked pods on its node."""
    node = ask.reserved_node or ask.required_node
    if node is None:
        message = "it has triggered preemption but holds no reservation, so its victims cannot be told"
        return UnderWay(ask=ask.id, node=None, victims=[], enough=False, short=Amounts(), message=message)
    number = state.node_number[node]
    marked = [pod for pod in state.pods_on(number) if not state.is_live(pod)]
    earlier = [
        rival
        for rival in state.other_reservations(node, ask)
        if rival.triggered_preemption and (rival.created, rival.id) < (ask.created, ask.id)
    ]
    room = total([state.free_on(number, ask.resources), *(pod.resources for pod in marked)])
    short = lacking(ask.resources, minus(room, total(rival.resources for rival in earlier)))
    outcome = f"{node} will still lack {describe(short)}"
    if earlier:
        outcome += f" after {listed(rival.title for rival in earlier)}, which came first"
    for queue in state.tree.chain(ask.queue):
        if not short and (short := beyond(queue.max, state.usage[queue.path], ask.resources)):
            outcome = f"{queue.path} would still be {describe(short)} over its max"
    if marked:
        names = listed(pod.title for pod in marked)
        waiting = f"it is waiting for {counted(len(marked), 'victim')} to leave {node}: {names}"
        message = f"{waiting}; " + (f"that will not be enough: {outcome}" if short else "that will be enough")
    else:
        gone = f"its victims have left {node}, and only an earlier dump shows who they were"
        message = f"{gone}; " + (f"they were not enough: {outcome}" if short else "they were enough")
    return UnderWay(
        ask=ask.id,
        node=node,
        victims=as_victims(marked),
        enough=not short,
        short=Amounts(short),
        message=message,
    )
