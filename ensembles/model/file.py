"""A model as one safetensors file, with no pickle in it.

The safetensors metadata holds one JSON document: the format version, the caller's metadata, the
tree of models, and the sections that make a model a `Pipeline`. An array is named by its owner, so
`0.2/arrays/values` belongs to the third member of the root model, and `calibration/map_intercepts`
to a section. One more tensor holds the SHA-256 of all the rest.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from ensembles.arrays import Array
from ensembles.errors import ModelFileError
from ensembles.model import format_1
from ensembles.model.additive import Additive
from ensembles.model.base import Model
from ensembles.model.committee import Committee
from ensembles.model.networks import Networks
from ensembles.model.nodes import MAX_COLUMNS, MAX_LEVELS
from ensembles.model.output_codes import OutputCodeModel
from ensembles.model.stack import Stack
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.model.vote import Vote
from ensembles.parts import Parts, damaged, pop_arrays, require, store_arrays

FORMAT_VERSION = 2
DOCUMENT = "stumpery"
CHECKSUM = "sha256"
_ENTRY_BYTES = 200  # the most that an array adds to the header, beside its name

_MODELS: tuple[type[Model], ...] = (
    TreeEnsemble,
    Additive,
    Committee,
    Vote,
    OutputCodeModel,
    Stack,
    Networks,
)
KINDS = {model.kind: model for model in _MODELS}


class _Entry(BaseModel, strict=True):
    kind: str
    n_features: Annotated[int, Field(ge=1, le=MAX_COLUMNS)]
    n_classes: Annotated[int, Field(ge=0, le=MAX_LEVELS)]
    header: dict[str, Any]
    arrays: list[str]
    history: list[str]
    members: list["_Entry"]


class _Version(BaseModel, strict=True):
    format_version: int


class _Section(BaseModel, strict=True):
    header: dict[str, Any]
    arrays: list[str]
    members: list[_Entry] = []


class _Document(_Version):
    metadata: dict[str, Any]
    model: _Entry
    sections: dict[str, _Section] = {}


class _Tensor(BaseModel):
    dtype: str
    shape: list[NonNegativeInt]
    data_offsets: tuple[int, int]


_Header, _Tensors = TypeAdapter(dict[str, Any]), TypeAdapter(dict[str, _Tensor])
_DTYPES = {"BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)
}


class Contents(NamedTuple):
    model: Model
    metadata: dict[str, Any]
    sections: dict[str, Parts]


class PackedFile:
    """A document and its arrays with their checksum, ready to be written as safetensors."""

    def __init__(self, text: str, tensors: Mapping[str, Array]) -> None:
        dense = {name: np.asarray(array, order="C") for name, array in tensors.items()}
        self._tensors = dense | {CHECKSUM: np.frombuffer(_digest(text, dense), np.uint8)}
        self._metadata = {DOCUMENT: text}

    @property
    def nbytes(self) -> int:
        """The file's size, or a little more."""
        sizes = (_ENTRY_BYTES + len(name) + array.nbytes for name, array in self._tensors.items())
        return len(json.dumps(self._metadata)) + sum(sizes)

    def __bytes__(self) -> bytes:
        return safetensors.numpy.save(self._tensors, self._metadata)

    def save(self, path: Path | str) -> None:
        """Unlike `bytes`, this copies no array. It writes beside `path` first, and then renames."""
        try:
            safetensors.numpy.save_file(self._tensors, path, self._metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error


def save(model: Model, path: Path | str, metadata: Mapping[str, Any] | None = None) -> None:
    pack(model, metadata).save(path)


def load(path: Path | str) -> tuple[Model, dict[str, Any]]:
    return loads(Path(path).read_bytes())


def dumps(model: Model, metadata: Mapping[str, Any] | None = None) -> bytes:
    """The file's bytes, which are the same for the same model and metadata."""
    return bytes(pack(model, metadata))


def loads(content: bytes) -> tuple[Model, dict[str, Any]]:
    """The model and its metadata from untrusted bytes, or a `ModelFileError`."""
    return unpack(content)[:2]


def pack(
    model: Model,
    metadata: Mapping[str, Any] | None = None,
    sections: Mapping[str, Parts] | None = None,
) -> PackedFile:
    tensors: dict[str, Array] = {}
    document = {
        "format_version": FORMAT_VERSION,
        "metadata": dict(metadata or {}),
        "model": _flatten(model, "0", tensors),
        "sections": {
            name: {
                "header": parts.header,
                "arrays": store_arrays(tensors, name, parts.arrays),
                "members": _flatten_all(parts.members, name, tensors),
            }
            for name, parts in (sections or {}).items()
        },
    }
    return PackedFile(json.dumps(document), tensors)


def unpack(content: bytes) -> Contents:
    """The inverse of `pack`. The model is checked here, and a section by whoever reads it."""
    text, tensors = read_verified(content)
    try:
        document = _Document.model_validate_json(text)
    except ValidationError as error:
        raise damaged("its description is malformed") from error
    if document.format_version == 1:
        document = _Document.model_validate(format_1.convert(document.model_dump(), tensors))
    sections = {
        name: Parts(
            section.header,
            pop_arrays(tensors, name, section.arrays),
            _rebuild_all(section.members, name, tensors),
        )
        for name, section in document.sections.items()
    }
    model = _rebuild(document.model, "0", tensors)
    require(not tensors, "it holds arrays of no model")
    return Contents(model, document.metadata, sections)


def read_verified(content: bytes) -> tuple[str, dict[str, Array]]:
    """The document and the arrays of a file whose version and checksum are valid."""
    try:
        text, tensors = _read_safetensors(content)
        version = _Version.model_validate_json(text).format_version
    except (ArithmeticError, KeyError, TypeError, ValueError) as error:
        raise ModelFileError(
            "This is not a whole Stumpery model file; export the model again."
        ) from error
    if not 1 <= version <= FORMAT_VERSION:
        raise ModelFileError(
            f"The model file has format version {version} and this release reads up to version "
            f"{FORMAT_VERSION}; upgrade Stumpery."
        )
    checksum = tensors.pop(CHECKSUM, np.empty(0))
    require(checksum.tobytes() == _digest(text, tensors), "its checksum does not match")
    return text, tensors


def _read_safetensors(content: bytes) -> tuple[str, dict[str, Array]]:
    """The library's reader holds the GIL while it copies, which stalls a server's predictions."""
    position = 8 + int.from_bytes(content[:8], "little")
    header = _Header.validate_json(content[8:position])
    metadata = header.pop("__metadata__")
    entries = _Tensors.validate_python(header)
    data, tensors, end = np.frombuffer(content, np.uint8, offset=position), {}, 0
    for name, entry in sorted(entries.items(), key=lambda item: item[1].data_offsets):
        if entry.data_offsets[0] != end or not end <= entry.data_offsets[1] <= len(data):
            raise ValueError("the tensors do not follow each other")
        own = data[end : (end := entry.data_offsets[1])].copy()
        tensors[name] = own.view(_DTYPES[entry.dtype]).reshape(entry.shape)
    if end != len(data):
        raise ValueError("bytes follow the last tensor")
    return metadata[DOCUMENT], tensors


def _digest(text: str, tensors: Mapping[str, Array]) -> bytes:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(tensors.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.data)
    return digest.digest()


def _flatten(model: Model, place: str, tensors: dict[str, Array]) -> dict[str, Any]:
    header, arrays, members = model.parts()
    return {
        "kind": model.kind,
        "n_features": int(model.n_features),
        "n_classes": int(model.n_classes),
        "header": header,
        "arrays": store_arrays(tensors, f"{place}/arrays", arrays),
        "history": store_arrays(tensors, f"{place}/history", model.history),
        "members": _flatten_all(members, place, tensors),
    }


def _flatten_all(models: Sequence[Model], owner: str, tensors: dict[str, Array]) -> list[Any]:
    return [_flatten(one, f"{owner}.{at}", tensors) for at, one in enumerate(models)]


def _rebuild_all(entries: list[_Entry], owner: str, tensors: dict[str, Array]) -> tuple[Model, ...]:
    return tuple(_rebuild(one, f"{owner}.{at}", tensors) for at, one in enumerate(entries))


def _rebuild(entry: _Entry, place: str, tensors: dict[str, Array]) -> Model:
    require(entry.kind in KINDS and entry.n_classes != 1, "it holds an unknown kind of model")
    members = _rebuild_all(entry.members, place, tensors)
    parts = Parts(entry.header, pop_arrays(tensors, f"{place}/arrays", entry.arrays), members)
    model = KINDS[entry.kind].from_parts(parts, entry.n_features, entry.n_classes)
    model.history = pop_arrays(tensors, f"{place}/history", entry.history)
    for values in model.history.values():
        fits = values.dtype == np.float64 and values.shape == (model.n_rounds,)
        require(fits, "its history does not fit its rounds")
    return model
