"""Why a heuristic lost: the step of its algorithm that made the difference."""
