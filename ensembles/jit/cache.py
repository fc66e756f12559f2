"""The disk cache of compiled kernels, addressed by content.

A file's name holds a digest of all that its machine code rests on: the kernel, the functions and
constants that it reaches, its argument types, the compiler's version and settings, and the CPU.
So a file is never stale and never replaced by another version, copies of the library can share a
folder, and an edit recompiles only the kernels that reach it. Any file may be deleted at any time.

numba's own cache watches only the kernel's own file, and needs a folder that it can write.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
import numba
from llvmlite.binding import parse_bitcode
from numba.core import config
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from ensembles.imports import import_lock
from ensembles.jit.fingerprint import fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folders() -> list[Path]:
    """Where kernels are looked for. A new one is saved in the first that can be written."""
    first = os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).with_name("__pycache__")
    users = Path(AppDirs("stumpery", appauthor=False).user_cache_dir)
    return [Path(first), users] if users.is_absolute() else [Path(first)]  # a user may have no home


class KernelCache(NullCache):  # type: ignore[misc]
    """One kernel's cache. A file that is damaged or cannot be written only costs a compilation."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in cache_folders():
            with suppress(OSError):
                content = (folder / name).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    # numba would first set up its compiler: 45 MB that a loaded kernel never uses.
                    return _rebuild(context, *pickle.loads(payload))
        with import_lock:  # the compiler, which runs next, imports it
            import_module("scipy.linalg")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses of this process
            return
        name, payload = self._file_name(signature, compiled.codegen), dumps(compiled._reduce())
        for folder in cache_folders():
            with suppress(OSError):
                return _write_atomically(folder / name, hashlib.sha256(payload).digest() + payload)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        digest = fingerprint((self._function, signature, codegen.magic_tuple(), _toolchain()))
        return f"{self._function.__name__}-{digest[:32]}.kernel"


def _rebuild(context: Any, library: Any, *others: Any) -> Any:
    """numba would keep the parsed bitcode, which is large and serves only to link a caller."""
    compiled, (_, _, (_, bitcode)) = CompileResult._rebuild(context, library, *others), library
    compiled.library._shared_module = None
    compiled.library._get_module_for_linking = partial(parse_bitcode, bitcode)
    return compiled


@cache
def _toolchain() -> tuple[object, ...]:
    """What every kernel rests on without naming it, such as the operators on SIMD vectors."""
    sources = [Path(__file__).with_name(name).read_bytes() for name in ("simd.py", "tuning.py")]
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    settings = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT"
    digest = hashlib.sha256(b"".join(sources)).hexdigest()
    return digest, versions, [getattr(config, name) for name in settings]


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
