"""Judges any plan against the rules, pod by pod.

It shares with the solver the state's sums, the rules' names, and from `models.policy` which limits, shares,
fences and priority ceilings apply. All arithmetic on them it does again, on purpose.
"""
