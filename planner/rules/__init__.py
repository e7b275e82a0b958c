"""What a legal plan is, stated without a solver."""
