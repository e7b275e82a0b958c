"""The ask's volumes can be reached from the node, are free, and can be attached."""

from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.between_pods import PlacementRule

RULE = PlacementRule(Rule.VOLUME)
