"""Drift from training, measured on counts alone.

`fitting` makes a `Reference` from the training rows, `counts` adds up each batch that is scored,
and `statistics` compares the two.
"""
