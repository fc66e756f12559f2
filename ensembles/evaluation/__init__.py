"""Everything that judges a model: validation, metrics, diagnostics and the choice of a method."""
