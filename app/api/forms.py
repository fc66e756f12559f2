"""Multipart forms, with a large file streamed to the disk."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from pydantic import BaseModel
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from app.errors import InputError, TooLargeError
from app.resources.request import current_request
from app.resources.spool import Spool
from app.tables.json_stream import InvalidJsonError, loads

_MAX_PARTS = 10_000
_MAX_TEXT_BYTES = 2**20  # of all fields but `file` and `rows`
_MALFORMED = (
    "The body is not a well-formed multipart form of UTF-8 fields; "
    "let your HTTP client build it, with its Content-Type."
)


@dataclass(frozen=True)
class Upload:
    """It lasts as long as the request."""

    path: Path
    filename: str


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
    if types == {"array"} and not text.lstrip().startswith("[") and text != "null":
        return [text]
    if types != {"string"}:
        with suppress(InvalidJsonError):  # the model then says what is wrong with the text
            return loads(text.encode())
    return text


class Form:
    """Parses a body as it is written. Call its methods off the event loop."""

    def __init__(self, content_type: str, is_small: bool) -> None:
        self.fields: list[tuple[str, str]] = []
        self.rows = Spool()
        self.upload: Upload | None = None
        self._is_small = is_small
        self._request = current_request.get()
        self._is_complete = False
        self._n_parts = self._n_text_bytes = 0
        self._header = bytearray()
        try:
            self._parser = MultipartParser(
                parse_options_header(content_type)[1][b"boundary"],
                {
                    "on_part_begin": self._begin_part,
                    "on_header_field": self._add_to_header,
                    "on_header_value": self._add_to_header,
                    "on_header_end": self._end_header,
                    "on_part_data": self._add_data,
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
        except (KeyError, ValueError) as error:
            raise InputError(_MALFORMED) from error

    def write(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except (FormParserError, UnicodeDecodeError) as error:
            raise InputError(_MALFORMED) from error

    def finish(self, last_data: bytes) -> None:
        self.write(last_data)
        if not self._is_complete:
            raise InputError(_MALFORMED)

    def _begin_part(self) -> None:
        self._n_parts += 1
        if self._n_parts > _MAX_PARTS:
            raise InputError(f"The form has over {_MAX_PARTS:,} fields; send lists as JSON text.")
        self._name, self._text = "", bytearray()
        self._filename: str | None = None
        self._file: IO[bytes] | None = None

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _end_header(self) -> None:
        header, self._header, name = bytes(self._header), bytearray(), b"content-disposition"
        if header.lower().startswith(name):
            _, options = parse_options_header(header[len(name) :])
            self._name = options.get(b"name", b"").decode()
            if b"filename" in options:
                self._filename = options[b"filename"].decode(errors="replace")[-255:]
            elif self._name == "rows" and self.rows.size:
                raise InputError("The form has the field rows more than once; send it once.")

    def _add_data(self, data: bytes, start: int, end: int) -> None:
        if self._filename is not None:
            (self._file or self._open_upload()).write(memoryview(data)[start:end])
        elif self._name == "rows":
            self.rows.write(data[start:end])
        else:
            self._text += data[start:end]
            self._n_text_bytes += end - start
            if self._n_text_bytes > _MAX_TEXT_BYTES:
                raise TooLargeError(
                    f"The form's text fields are over the limit of {_MAX_TEXT_BYTES:,} bytes; "
                    "send the table as an upload, with a filename, in the field 'file'."
                )

    def _end_part(self) -> None:
        if not self._name:
            raise InputError(_MALFORMED)
        if self._filename is None:
            self.fields.append((self._name, self._text.decode()))
        elif self._file or self._filename:  # else a file picker that was left empty
            (self._file or self._open_upload()).flush()

    def _end(self) -> None:
        self._is_complete = True

    def _open_upload(self) -> IO[bytes]:
        if self._name != "file" or self.upload:
            raise InputError("A form takes one upload, in the field 'file'; send the rest as text.")
        if self._is_small and hasattr(os, "memfd_create"):  # so that it needs no room on the disk
            self._file = os.fdopen(os.memfd_create("upload"), "wb")
            path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        else:
            self._file = NamedTemporaryFile(dir=self._request.scratch)  # noqa: SIM115
            path = self._file.name
        self._request.on_close(self._file.close)
        self.upload = Upload(Path(path), self._filename or "")
        return self._file
