"""Pictures of a model. Only `route` is imported at start; matplotlib waits for the first plot."""
