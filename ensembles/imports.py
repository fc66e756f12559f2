"""The lock that every import inside a function must hold.

Slow libraries are imported on first use. scikit-learn, SciPy and matplotlib have circular imports,
so two threads that load them at once can get a `_DeadlockError` or a half-initialised module.
"""

import threading

import_lock = threading.RLock()
