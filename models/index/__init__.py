"""A snapshot as arrays, and the state of a cluster as it changes."""
