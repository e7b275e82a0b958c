"""Plans and bounds from patterns: the sets of asks that could share a node."""
