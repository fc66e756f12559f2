"""Telling a model's file by its content, and reading another library's."""

import re

import numpy as np

from ensembles.errors import EnsembleError, ModelFileError
from ensembles.interop import ubjson
from ensembles.interop.conversion import convert
from ensembles.interop.lightgbm_text import read_lightgbm
from ensembles.interop.naming import Naming
from ensembles.interop.source import Budget, MalformedError, SourceModel
from ensembles.interop.xgboost_json import parse_json, read_xgboost
from ensembles.model.pipeline import Pipeline

_SAVE = "upload what LightGBM's or XGBoost's save_model writes, or a Stumpery model file"
_FROM_PYTHON = (
    "in Python, call save_model on a LightGBM or XGBoost booster, or give a scikit-learn ensemble "
    "to the client's import_model"
)
# By how they start. Nothing of these files is parsed.
_REFUSED = {
    rb"\x80[\x02-\x05]|c(?:copy_reg|sklearn|xgboost|lightgbm)": (
        f"a pickle, which could run any code; {_FROM_PYTHON}"
    ),
    rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|PK\x03\x04|\x04\x22\x4d\x18": (
        f"compressed, as a joblib pickle often is; unpack it, or {_FROM_PYTHON}"
    ),
    rb"CBM1": f"a CatBoost model, which cannot be reproduced here; {_SAVE}",
    rb"binf|.{136}.\x00{7}(?:reg|binary|multi|count|rank|survival):": (
        "in XGBoost's old binary format; load it in XGBoost and save it as .json or .ubj"
    ),
    rb"booster\[|0:\[|\[\s*\{\s*\"nodeid\"": (
        "XGBoost's dump_model, which leaves out the objective; upload what save_model writes"
    ),
    rb"\x08[\x03-\x20]\x12": f"an ONNX graph, which can be exported but not imported; {_SAVE}",
}
_BOM = b"\xef\xbb\xbf"
# What reading a document of the wrong shape raises.
_SHAPE_ERRORS = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError


def is_own_file(content: bytes) -> bool:
    """Whether it starts as safetensors do: with the length of a JSON header, and that header."""
    return content[4:9] == b"\0\0\0\0{"


def read_foreign(
    content: bytes, naming: Naming, rounds: int | None = None, budget: Budget | None = None
) -> Pipeline:
    """A pipeline from LightGBM's or XGBoost's untrusted file, or an `EnsembleError`."""
    budget, content = budget or Budget(), content.removeprefix(_BOM)
    is_lightgbm = re.match(rb"tree\r?\n", content)
    if not is_lightgbm and not re.match(rb"\s{0,100}\{", content):
        raise _not_importable(content)
    try:
        with np.errstate(all="ignore"):
            read = read_lightgbm if is_lightgbm else _read_document
            return convert(read(content, naming, budget), naming, rounds, budget)
    except EnsembleError:
        raise
    except _SHAPE_ERRORS as error:
        fault = (
            str(error) if isinstance(error, MalformedError) else "a field is absent or malformed"
        )
        raise ModelFileError(
            f"This is not a whole {'LightGBM' if is_lightgbm else 'XGBoost'} model file ({fault}); "
            "write it again with save_model."
        ) from error


def _read_document(content: bytes, naming: Naming, budget: Budget) -> SourceModel:
    is_binary = re.match(rb"\{[iUIlL]", content)
    document = (ubjson.loads if is_binary else parse_json)(content, budget)
    if "learner" in document:
        return read_xgboost(document, naming, budget)
    if "oblivious_trees" in document or "features_info" in document:
        raise _not_importable(b"CBM1")
    if "tree_info" in document:
        raise ModelFileError("The file is LightGBM's dump_model; upload what save_model writes.")
    raise _not_importable(b"")


def _not_importable(content: bytes) -> ModelFileError:
    found = (text for start, text in _REFUSED.items() if re.match(start, content, re.DOTALL))
    return ModelFileError(f"The file is {next(found, f'no model that can be imported; {_SAVE}')}.")
