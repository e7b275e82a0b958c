"""No pod on the node holds one of the ask's host ports."""

from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.between_pods import PlacementRule

RULE = PlacementRule(Rule.HOST_PORT)
