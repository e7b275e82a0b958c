"""The ask keeps its skew within bounds."""

from preemption_planner.models.rule_names import Rule
from preemption_planner.rules.between_pods import PlacementRule

RULE = PlacementRule(Rule.TOPOLOGY_SPREAD)
