"""Runs over time: the policies, the totals, and what went wrong."""
