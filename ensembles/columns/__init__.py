"""Raw cells to the matrix that a model reads, for the service, the estimators and a loaded file.

`cells` says what one cell means, `inference` decides a column's type and returns its `Feature`,
and a `Schema` of features encodes new rows the same way.
"""
