"""Drift from training, measured on counts alone.

reference = fit_reference(schema, columns, outputs)      # once, from the training rows
counts = Counts.empty(reference)
counts.add_rows(reference, values, outputs, threshold)   # for each batch that is scored
feature_drift(reference, counts), prediction_drift(reference, counts)
"""
