"""Ensembles on one compiled tree learner: arrays in, models out."""
