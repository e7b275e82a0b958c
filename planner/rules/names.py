"""The one name of each rule, as the docs, the checker's faults and the explanations use it."""

from enum import StrEnum


class Rule(StrEnum):
    ROOM = "room"
    QUEUE_MAX = "queue-max"
    APPLICATION_LIMIT = "application-limit"
    USER_LIMIT = "user-limit"
    USER_SHARE = "user-share"
    SCHEDULABLE = "schedulable"
    NODE_SELECTOR = "node-selector"
    TAINT = "taint"
    RESERVATION = "reservation"
    PARTITION_SWITCH = "partition-switch"
    RIPE = "ripe"
    CLAIM = "claim"
    PINNED = "pinned"
    ALREADY_PREEMPTED = "already-preempted"
    OPPORTUNISTIC = "opportunistic"
    SHARED_TYPE = "shared-type"
    PREEMPTION_DISABLED = "preemption-disabled"
    FENCE = "fence"
    PRIORITY = "priority"
    GUARANTEE_FLOOR = "guarantee-floor"
    BUDGET = "budget"
    GANG = "gang"
    OWN_APPLICATION = "own-application"
    PURPOSE = "purpose"
    WELL_FORMED = "well-formed"


# Rules set aside, to find out which of them block a question.
Waived = frozenset[Rule]
NONE_WAIVED: Waived = frozenset()
