"""The CP-SAT encodings that both solvers use."""
