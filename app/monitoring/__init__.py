"""What becomes of rows after they are answered. Nothing here may fail a prediction.

`monitor` observes the Predictor. `counter` counts rows, and `count_store` keeps the counts, which
`report` compares with the model's reference. For an alias that asks, `shadow` scores the rows with
another version, and `log` keeps them in `log_store` until labels arrive.
"""
