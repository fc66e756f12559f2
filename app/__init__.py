"""The Stumpery service."""

import warnings

__version__ = "0.1.0"

# On a CPU without AVX2, polars gives this warning and then crashes. Stop at the warning.
warnings.filterwarnings("error", "Missing required CPU features", RuntimeWarning)
