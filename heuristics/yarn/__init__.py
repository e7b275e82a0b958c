"""One round of the preemption monitor of YARN's CapacityScheduler. One module for each stage."""
