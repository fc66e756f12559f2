"""The disk cache of kernels: what it reuses, what it compiles again, and what it survives."""

import os
import sys
from importlib import import_module

import pytest

from ensembles.jit.decorators import PLAIN_NUMBA, kernel

pytestmark = pytest.mark.skipif(PLAIN_NUMBA, reason="plain numba has no cache")

OUTER = """
from collections import namedtuple
from ensembles.jit.decorators import kernel
{imports}

Box = namedtuple("Box", "{fields}")

@kernel
def outer(box):
    return {call}() + box.first

@kernel
def unrelated():
    return 0
"""
INNER = """
from ensembles.jit.decorators import helper

VALUE = {value}

@helper
def inner():
    "{docstring}"
    return VALUE
"""
IMPORTS = [
    ("from sample.inner import inner", "inner"),
    ("from .inner import inner as other", "other"),
    ("from . import inner", "inner.inner"),
    ("import sample.inner", "sample.inner.inner"),
]


@pytest.fixture
def run(tmp_path_factory, tmp_path, monkeypatch):
    """Import a new copy of a package. Give its kernel's answer, and which kernels it compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def run(value=1, style=IMPORTS[0], fields="first second", docstring=""):
        package = tmp_path_factory.mktemp("copy") / "sample"
        package.mkdir()
        outer = OUTER.format(imports=style[0], call=style[1], fields=fields)
        (package / "outer.py").write_text("\n" * len(docstring) + outer)
        (package / "inner.py").write_text(INNER.format(value=value, docstring=docstring))
        monkeypatch.syspath_prepend(package.parent)
        try:
            module = import_module("sample.outer")
            answer = module.outer(module.Box(0, 100)) + module.unrelated()
        finally:
            for name in ("sample", "sample.outer", "sample.inner"):
                sys.modules.pop(name, None)
        kernels = module.outer, module.unrelated
        return answer, [kernel.__name__ for kernel in kernels if kernel.stats.cache_misses]

    return run


BOTH = ["outer", "unrelated"]


@pytest.mark.parametrize("style", IMPORTS)
def test_an_edit_recompiles_the_kernels_that_reach_it_and_both_versions_stay(run, style):
    found = [run(value, style) for value in (1, 1, 2, 1, 2)]
    assert found == [(1, BOTH), (1, []), (2, ["outer"]), (1, []), (2, [])]


def test_a_loaded_kernel_can_be_linked_into_a_new_one(tmp_path, monkeypatch):
    def seven():
        return 7

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    loaded = kernel(seven)
    assert (kernel(seven)(), loaded(), bool(loaded.stats.cache_misses)) == (7, 7, False)
    assert kernel(lambda: loaded() + 1)() == 8


def test_docstrings_and_line_numbers_recompile_nothing(run):
    assert [run(), run(docstring="Reworded.")] == [(1, BOTH), (1, [])]


def test_the_order_of_an_arguments_fields_is_part_of_the_key(run):
    assert [run(), run(fields="second first")] == [(1, BOTH), (101, ["outer"])]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:999] + bytes(99) + b[1098:]]
)
def test_a_damaged_file_is_made_again(run, tmp_path, damage):
    run()
    for file in (tmp_path / "cache").iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(1, BOTH), (1, [])]


def _fail(*_):
    raise OSError("the disk is full or read-only")


def test_a_save_that_fails_halfway_leaves_nothing_and_no_old_code_runs(run, tmp_path, monkeypatch):
    run(1)
    before = set(tmp_path.rglob("*.*"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", _fail)
        assert [run(1), run(2)] == [(1, []), (2, ["outer"])]
    assert set(tmp_path.rglob("*.*")) == before
    assert run(2) == (2, ["outer"])


def test_the_users_cache_takes_over_from_a_folder_that_cannot_be_written(run, tmp_path):
    (tmp_path / "cache").write_text("a file, so that even root can make no folder here")
    assert [run(), run()] == [(1, BOTH), (1, [])]


def test_a_user_with_no_home_gets_no_folder_named_tilde(run, tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(os.path, "expanduser", str)  # what it does for an unknown user id
    assert run() == (1, BOTH)
    assert list(tmp_path.iterdir()) == [tmp_path / "cache"]


def test_kernels_run_with_no_cache_at_all(run, tmp_path):
    for name in ("cache", "home"):
        (tmp_path / name).touch()
    assert [run(), run()] == [(1, BOTH), (1, BOTH)]
