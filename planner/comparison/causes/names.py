"""The names of the causes. They are stable: reports group by them, and the docs have a heading for each."""

from enum import StrEnum

from preemption_planner.models.plan import Cause


class _Documented(StrEnum):
    def because(self, message: str) -> Cause:
        page = _PAGES.get(type(self))
        return Cause(name=self.value, message=message, link=page and f"docs/{page}.md#{self.value}")


class Quirk(_Documented):
    """Where YuniKorn departs from the rules."""

    CLUSTER_HEADROOM = "cluster-headroom"
    RESERVATION_KEPT = "reservation-kept"
    ANCESTOR_GUARANTEE = "ancestor-guarantee"
    GATE_COUNTS_CANDIDATES = "gate-counts-candidates"
    INSIDE_CLAIM_QUEUE = "inside-claim-queue"
    FREED_NODE_SKIPPED = "freed-node-skipped"
    VICTIM_TOO_LARGE = "victim-too-large"
    SURPLUS_SPENT = "surplus-spent"
    LAST_VICTIM_OVERSHOOTS = "last-victim-overshoots"
    ONE_LEVEL_SUFFICES = "one-level-suffices"
    NAME_PREFIX = "name-prefix"
    ORDER_IGNORES_SIZE = "order-ignores-size"
    SCORE_IGNORES_VICTIMS = "score-ignores-victims"
    SCORE_DOES_NOT_COUNT = "score-does-not-count"
    EXTRA_VICTIMS = "extra-victims"
    STOPS_AT_FIRST_TYPE = "stops-at-first-type"
    FREE_SPACE_NOT_COUNTED = "free-space-not-counted"
    NODE_ALREADY_OVER = "node-already-over"
    QUEUE_MAX_IGNORED = "queue-max-ignored"
    CONFLICT_NOT_CLEARED = "conflict-not-cleared"
    SKEW_NOT_MENDED = "skew-not-mended"
    ROOMY_NODE_NOT_CLEARED = "roomy-node-not-cleared"
    HOLDER_FURTHER_DOWN = "holder-further-down"
    HOLDER_TRIMMED = "holder-trimmed"
    EVICTS_WHAT_IT_NEEDS = "evicts-what-it-needs"
    REQUIRED_NODE_UNFILTERED = "required-node-unfiltered"
    VICTIMS_ALONE_COVER = "victims-alone-cover"
    OPT_OUT_BEFORE_ORIGINATOR = "opt-out-before-originator"
    EXCESS_CAPPED = "excess-capped"
    EXCESS_SPLIT = "excess-split"
    NEVER_PAST_THE_EXCESS = "never-past-the-excess"
    PROTECTED_PODS_FIRST = "protected-pods-first"
    QUOTA_IGNORES_FLOORS = "quota-ignores-floors"
    LOST_CAPACITY = "lost-capacity"
    ONE_ASK_AT_A_TIME = "one-ask-at-a-time"
    EARLIER_WINNER = "earlier-winner"
    OTHER_OBJECTIVE = "other-objective"
    OLDER_RELEASE = "older-release"
    TERMINATING_IGNORED = "terminating-ignored"
    NO_GANGS = "no-gangs"
    NO_BUDGETS = "no-budgets"
    NO_USER_SHARING = "no-user-sharing"


class YarnQuirk(_Documented):
    """Where one round of YARN departs from the rules."""

    NOTHING_DUE = "nothing-due"
    NOTHING_TO_TAKE = "nothing-to-take"
    OPPORTUNISTIC_VICTIMS = "opportunistic-victims"
    SCATTERED_VICTIMS = "scattered-victims"
    FREES_TOO_LITTLE = "frees-too-little"
    OTHER_RULES = "other-rules"
    RANK_AND_AGE = "rank-and-age"


class Plain(_Documented):
    """What can be said from a plan alone, without knowing the steps that made it."""

    GAVE_UP = "gave-up"
    STARTS_FEWER = "starts-fewer"
    TOO_FEW_VICTIMS = "too-few-victims"
    BREAKS_A_RULE = "breaks-a-rule"
    NEEDLESS_VICTIM = "needless-victim"
    COSTLIER_NODE = "costlier-node"
    COSTLIER_VICTIMS = "costlier-victims"


_PAGES: dict[type, str] = {Quirk: "yunikorn", YarnQuirk: "yarn"}
