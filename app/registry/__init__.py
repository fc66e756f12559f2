"""What the service keeps: a SQL catalog, and immutable files beside it."""
