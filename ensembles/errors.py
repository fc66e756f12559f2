"""Everything that the library raises on purpose."""


class EnsembleError(ValueError):
    """A fault of the input. The message is one sentence with the cause and the remedy."""


class InfinityError(EnsembleError):
    """A matrix holds an infinite value."""


class ParameterError(EnsembleError):
    """Parameters that are unknown, out of range, contradictory or impossible for this table."""


class TrainingError(EnsembleError):
    """The method cannot learn from these rows."""


class ModelFileError(EnsembleError):
    """A model file is damaged, crafted or from a later release."""
