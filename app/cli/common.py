"""What the commands share: options, the connection, and how an error ends a command."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from stumpery import Client

REFUSED, MISUSED, UNREACHABLE = 1, 2, 3

Url = Annotated[str | None, Option(help="[default: $STUMPERY_URL or http://127.0.0.1:8000]")]
Key = Annotated[str | None, Option(help="The API key.  [default: $STUMPERY_KEY]")]
DataDir = Annotated[
    Path | None, Option(file_okay=False, help="[default: $STUMPERY_DATA_DIR or ./data]")
]
AsJson = Annotated[bool, Option("--json", help="Print the answer as JSON.")]
Ref = Annotated[str, Argument(metavar="MODEL", help="An id, name, name@3 or name@alias.")]
TableFile = Annotated[Path, Argument(exists=True, dir_okay=False, help="A table in any format.")]
Threshold = Annotated[
    float | None, Option(help="Predict the positive class from this probability up.")
]
Fields = Annotated[
    list[str] | None,
    Option("--set", metavar="FIELD=VALUE", help="Any other field of the request. Repeatable."),
]


@contextmanager
def local_errors() -> Iterator[None]:
    """End a command that works on local files with a message and an exit code."""
    from pydantic import ValidationError

    from app.errors import ServiceError
    from ensembles.errors import EnsembleError

    try:
        yield
    except ValidationError as error:
        for fault in error.errors():
            typer.echo(f"Error: STUMPERY_{str(fault['loc'][0]).upper()}: {fault['msg']}.", err=True)
        raise typer.Exit(MISUSED) from error
    except RuntimeWarning as error:  # see app/__init__.py
        typer.echo('Error: This CPU lacks AVX2; install with pip install ".[no-avx2]".', err=True)
        raise typer.Exit(REFUSED) from error
    except BrokenPipeError:
        raise  # as in `connect`
    except (ServiceError, EnsembleError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(REFUSED) from error


@contextmanager
def connect(url: str | None, key: str | None) -> Iterator["Client"]:
    """A client whose errors end the command with a message and an exit code."""
    from app.cli import display
    from stumpery import Client, StumperyError, UnreachableError

    try:
        with Client(url, key) as client:
            yield client
    except BrokenPipeError:
        raise  # typer ends quietly when a reader such as `head` has seen enough
    except (StumperyError, OSError) as error:
        display.error(error)
        raise typer.Exit(UNREACHABLE if isinstance(error, UnreachableError) else REFUSED) from error


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def text_pairs(texts: list[str] | None) -> dict[str, str]:
    """NAME=VALUE options."""
    for text in texts or ():
        if "=" not in text:
            raise typer.BadParameter(f"write {text!r} as NAME=VALUE.")
    return dict(text.split("=", 1) for text in texts or ())


def pairs(texts: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE options, where a value is JSON or else plain text."""
    return {name: _json_or_text(value) for name, value in text_pairs(texts).items()}


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text
