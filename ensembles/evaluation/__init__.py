"""Evaluating models: validation, calibration, metrics, diagnostics and the search of `auto`."""
