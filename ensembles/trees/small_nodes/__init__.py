"""The small nodes of deep trees, which are nearly all of a forest's nodes.

Such a node has too few rows for a loop over one column to pay for its own start and end. So every
step here handles several columns at once, each in its own lane of a SIMD vector, and reads the bin
codes from a row-major copy of the table. It finds the same splits as `splitting` does.
"""
