"""From a heuristic's decision and the best plan to a verdict and its cause."""
