"""Multipart forms, with their file streamed to the disk."""

import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from anyio import to_thread
from fastapi import Request
from pydantic import BaseModel
from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, MultipartParser, MultipartState

from app.errors import InputError

_BATCH_BYTES = 2**20
_MOST_PARTS = 10_000


@dataclass(frozen=True)
class Upload:
    path: Path
    filename: str


@asynccontextmanager
async def read_form(
    request: Request, scratch: Path
) -> AsyncIterator[tuple[list[tuple[str, str]], Upload | None]]:
    """The text fields and the file, which lasts as long as the block."""
    with TemporaryDirectory(dir=scratch) as folder:
        form = _Form(request.headers["content-type"], folder)
        try:
            await form.read(request.stream())
        except (FormParserError, UnicodeDecodeError) as error:
            raise InputError(
                "The body is not a well-formed multipart form of UTF-8 fields; "
                "let your HTTP client build it, with its Content-Type."
            ) from error
        finally:
            form.free_unfinished()
        yield form.fields, form.upload


def form_values(fields: Iterable[tuple[str, str]], model: type[BaseModel]) -> dict[str, Any]:
    """A form's texts as the JSON values that `model` takes. An empty field is an absent one."""
    texts = defaultdict(list)
    for name, text in fields:
        if text:
            texts[name].append(text)
    types = json_types(model)
    return {name: _value(name, given, types.get(name, set())) for name, given in texts.items()}


@cache
def json_types(model: type[BaseModel]) -> dict[str, set[str]]:
    """The JSON types that each field may have, apart from null."""
    fields = model.model_json_schema()["properties"]
    return {
        name: {one.get("type", "object") for one in field.get("anyOf", [field])} - {"null"}
        for name, field in fields.items()
    }


def _value(name: str, texts: list[str], types: set[str]) -> Any:
    if len(texts) > 1:
        if "array" not in types:
            raise InputError(f"The form has the field {name[:100]} more than once; send it once.")
        return texts
    text = texts[0]
    if types == {"array"} and not text.lstrip().startswith("["):
        return [text]
    if types != {"string"}:
        with suppress(orjson.JSONDecodeError):  # the model then says what is wrong with the text
            return orjson.loads(text)
    return text


class _Form:
    def __init__(self, content_type: str, folder: str) -> None:
        self.fields: list[tuple[str, str]] = []
        self.upload: Upload | None = None
        self._content_type = content_type.encode("latin-1")
        self._folder = folder

    async def read(self, chunks: AsyncIterator[bytes]) -> None:
        config = {
            "UPLOAD_DIR": self._folder,
            "UPLOAD_DELETE_TMP": False,
            "MAX_FIELDS": _MOST_PARTS,
        }
        headers = {"Content-Type": self._content_type}
        parser = create_form_parser(headers, self._add_field, self._add_file, config)
        batch, size = [], 0
        async for chunk in chunks:
            batch.append(chunk)
            size += len(chunk)
            if size >= _BATCH_BYTES or not chunk:  # the last chunk is empty
                await to_thread.run_sync(parser.write, b"".join(batch))
                batch, size = [], 0
        assert isinstance(parser.parser, MultipartParser)
        if parser.parser.state != MultipartState.END:
            raise FormParserError("The form is cut short.")

    def free_unfinished(self) -> None:
        """The parser keeps a broken-off file open, where it would hold its space though deleted."""
        if self.upload is None:
            for path in Path(self._folder).iterdir():
                os.truncate(path, 0)

    def _add_field(self, field: Field) -> None:
        self.fields.append(((field.field_name or b"").decode(), (field.value or b"").decode()))

    def _add_file(self, file: File) -> None:
        if not (file.file_name or file.size):
            return  # a file picker that was left empty
        if file.field_name != b"file" or self.upload:
            raise InputError("A form takes one upload, in the field 'file'; send the rest as text.")
        if file.in_memory:
            file.flush_to_disk()
        file.close()
        assert file.actual_file_name
        filename = (file.file_name or b"").decode(errors="replace")[-255:]
        self.upload = Upload(Path(file.actual_file_name.decode()), filename)
