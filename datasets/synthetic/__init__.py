"""Seeded families of made-up clusters."""
