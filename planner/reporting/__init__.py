"""Reports over datasets: running the cases and adding them up."""
