"""Shrinking a snapshot to a small one with the same verdict and cause."""
