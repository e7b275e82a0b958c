"""Kubernetes' filters between pods, for all nodes at once."""
