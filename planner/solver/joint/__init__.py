"""Many asks in one plan."""
