"""The facts that the schedulers and the planner agree on: maximums, claims, scope, limits and shares."""
