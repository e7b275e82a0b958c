"""The least-cost victims for one ask, node or queue."""
