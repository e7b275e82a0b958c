"""Jobs that build on plans: what-if, minimizing, anonymizing and Eviction objects."""
