"""The HTTP layer: thin routes, a file per resource."""
