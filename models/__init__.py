"""Snapshots, questions and plans, and the readers that produce snapshots."""
