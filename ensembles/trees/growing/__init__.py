"""Growing: the order of the splits, partitioning rows, and the leaves' values."""
