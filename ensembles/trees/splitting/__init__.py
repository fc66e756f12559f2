"""Split search: the best split of one node."""
