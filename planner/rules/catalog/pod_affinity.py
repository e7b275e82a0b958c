"""The pods that the ask must be near are in the node's domains."""

from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.between_pods import PlacementRule

RULE = PlacementRule(Rule.POD_AFFINITY)
