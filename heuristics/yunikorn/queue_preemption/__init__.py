"""Preemption for an ask within its guarantee. One module for each stage."""
