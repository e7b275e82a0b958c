"""The CP-SAT model of many asks, with every rule in it."""
