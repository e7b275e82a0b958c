"""No pod in the node's domains repels the ask, or is repelled by it."""

from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.between_pods import PlacementRule

RULE = PlacementRule(Rule.POD_ANTI_AFFINITY)
