"""Column generation. A pattern is what one node does: the asks that it takes and the victims that it loses.

Nodes are tied together only by linear rows. With a price on each row every node can pick its best pattern
alone, which gives both new patterns for the master problem and a lower bound on any plan.
"""
