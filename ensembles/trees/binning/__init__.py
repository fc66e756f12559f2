"""Binning: each value of the training matrix becomes a small integer, its bin code."""
