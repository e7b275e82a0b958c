"""The one name of each rule, as the docs, the checker's faults and the explanations use it."""

from enum import StrEnum


class Rule(StrEnum):
    """In the order in which they apply. Each has its module in `rules/catalog` and `checker/catalog`."""

    WELL_FORMED = "well-formed"
    ROOM = "room"
    REJECTED = "rejected"
    APPLICATION_LIMIT = "application-limit"
    USER_LIMIT = "user-limit"
    QUEUE_MAX = "queue-max"
    SCHEDULABLE = "schedulable"
    NODE_SELECTOR = "node-selector"
    TAINT = "taint"
    HOST_PORT = "host-port"
    POD_ANTI_AFFINITY = "pod-anti-affinity"
    POD_AFFINITY = "pod-affinity"
    TOPOLOGY_SPREAD = "topology-spread"
    VOLUME = "volume"
    RESERVATION = "reservation"
    PARTITION_SWITCH = "partition-switch"
    RIPE = "ripe"
    OPPORTUNISTIC = "opportunistic"
    SHARED_TYPE = "shared-type"
    PINNED = "pinned"
    ALREADY_PREEMPTED = "already-preempted"
    CLAIM = "claim"
    PREEMPTION_DISABLED = "preemption-disabled"
    FENCE = "fence"
    PRIORITY = "priority"
    GUARANTEE_FLOOR = "guarantee-floor"
    USER_SHARE = "user-share"
    BUDGET = "budget"
    GANG = "gang"
    OWN_APPLICATION = "own-application"
    PURPOSE = "purpose"


BETWEEN_PODS = (Rule.HOST_PORT, Rule.POD_ANTI_AFFINITY, Rule.POD_AFFINITY, Rule.TOPOLOGY_SPREAD, Rule.VOLUME)

# Rules set aside, to find out which of them block a question.
Waived = frozenset[Rule]
NONE_WAIVED: Waived = frozenset()


def all_rules(*first: Rule) -> list[Rule]:
    """Every rule, with these in front."""
    return list(dict.fromkeys([*first, *Rule]))
