"""Real schedulers, reproduced with their faults."""
