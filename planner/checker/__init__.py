"""Judges any plan against the rules. It shares nothing with the solver but the rules' names."""
