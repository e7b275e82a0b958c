"""Following a live scheduler, and writing its history."""
