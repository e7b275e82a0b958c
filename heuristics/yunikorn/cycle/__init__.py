"""YuniKorn over time: the order in which it takes asks, what it does for each, and the clock."""
