"""Histograms: the sums of gradients and hessians in each bin of a node's columns."""
