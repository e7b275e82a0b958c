"""Reports over datasets: running the cases, adding them up, and showing the outcome."""
