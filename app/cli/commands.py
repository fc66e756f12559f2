"""The commands. Each imports what it needs, so that --help answers at once."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from stumpery import Client

REFUSED, MISUSED, UNREACHABLE = 1, 2, 3

main = typer.Typer(
    name="stumpery",
    help="Train and serve ensembles, from a table as it is.",
    epilog="Exit codes: 0 done, 1 refused or failed, 2 wrong usage, 3 no answer from the service.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Url = Annotated[str | None, Option(help="[default: $STUMPERY_URL or http://127.0.0.1:8000]")]
Key = Annotated[str | None, Option(help="The API key.  [default: $STUMPERY_KEY]")]
DataDir = Annotated[
    Path | None, Option(file_okay=False, help="[default: $STUMPERY_DATA_DIR or ./data]")
]
AsJson = Annotated[bool, Option("--json", help="Print the answer as JSON.")]
Ref = Annotated[str, Argument(metavar="MODEL", help="An id, name, name@3 or name@alias.")]
TableFile = Annotated[Path, Argument(exists=True, dir_okay=False, help="A table in any format.")]
Threshold = Annotated[float | None, Option(help="The cut on the second of two classes.")]
Fields = Annotated[
    list[str] | None,
    Option("--set", metavar="FIELD=VALUE", help="Any other field of the request. Repeatable."),
]


@main.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="Server processes.")] = 1,
    data_dir: DataDir = None,
) -> None:
    """Run the service, with its web page at / and Swagger UI at /docs."""
    from app import server

    with _local_errors():
        server.serve(host, port, workers, data_dir)


@main.command()
def backup(
    destination: Annotated[Path, Argument(help="A new folder.")], data_dir: DataDir = None
) -> None:
    """Copy the data folder, also while it is served. To restore, serve the copy."""
    from app.registry.backup import back_up
    from app.settings import Settings

    with _local_errors():
        back_up(data_dir or Settings().data_dir, destination)
    typer.echo(f"Backed up. To restore: stumpery serve --data-dir {destination}")


@main.command()
def train(
    file: TableFile,
    target: Annotated[str, Option("--target", "-t", help="The column to predict.")],
    name: Annotated[str | None, Option(help="Each training adds a version.")] = None,
    algorithm: Annotated[
        str,
        Option(
            "--algorithm",
            "-a",
            help="adaboost, bagging, random_forest, gradient_boosting, output_codes, voting, "
            "stacking, or auto to try them and keep the best.",
        ),
    ] = "random_forest",
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="NAME=VALUE", help="As in max_depth=3. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeatable.")
    ] = None,
    validation: Annotated[str, Option(help="auto, a share to hold out, or 0.")] = "auto",
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Train a model from a file. Ctrl-C cancels the training."""
    from app.cli import display

    options = _given(name=name, algorithm=algorithm, params=_pairs(param), ignore=ignore)
    options |= {"validation": validation, **_pairs(fields), "wait": False}
    with _connect(url, key) as client, display.progress_bar() as advance:
        model = client.train(file, target, **options)
        try:
            model = client.wait(model["id"], advance)
        except KeyboardInterrupt:
            client.cancel(model["id"])
            raise
    (display.as_json if as_json else display.model)(model)


@main.command()
def predict(
    ref: Ref,
    file: TableFile,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="A .csv or .parquet to write.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to copy across. Repeatable.")
    ] = None,
    threshold: Threshold = None,
    rounds: Annotated[int | None, Option(help="Use only the first so many rounds.")] = None,
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Predict a file's rows. A terminal shows the first ones; a pipe gets them all, as CSV."""
    from app.cli import display

    if as_json and (output or keep):
        raise typer.BadParameter("it goes with neither --output nor --keep.", param_hint="--json")
    options = _given(threshold=threshold, rounds=rounds) | _pairs(fields)
    with _connect(url, key) as client, TemporaryDirectory() as folder:
        if as_json:
            return display.as_json(client.predict(ref, file, **options))
        scored = output or Path(folder, "scored.csv")
        display.warnings(client.score(ref, file, scored, keep or (), **options))
        if output:
            return
        with scored.open(encoding="utf-8", newline="") as text:
            if sys.stdout.isatty():
                display.predictions(text)
            else:
                shutil.copyfileobj(text, sys.stdout)


@main.command()
def models(
    ref: Annotated[str | None, Argument(metavar="[MODEL]", help="Show this one in full.")] = None,
    name: Annotated[str | None, Option(help="List only this name's versions.")] = None,
    limit: Annotated[int | None, Option(min=0, help="List only the newest so many.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """List the models, newest first, or show one."""
    from app.cli import display

    with _connect(url, key) as client:
        if ref:
            return (display.as_json if as_json else display.model)(client.model(ref))
        listed = list(islice(client.models(name), limit))
    (display.as_json if as_json else display.models)(listed)


@main.command()
def rounds(
    ref: Ref,
    limit: Annotated[int | None, Option(min=0, help="Show only the first so many.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Show how a model learned, one member at a time."""
    from app.cli import display

    with _connect(url, key) as client:
        listed = list(islice(client.rounds(ref), limit))
    (display.as_json if as_json else display.rounds)(listed)


@main.command()
def promote(
    ref: Ref,
    alias: str = "production",
    threshold: Threshold = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Point an alias at a model. To roll back, promote the earlier version."""
    from app.cli import display

    with _connect(url, key) as client:
        model = client.model(ref)
        pointed = client.promote(model["name"], model["version"], alias, threshold)
    (display.as_json if as_json else display.alias)(pointed)


@contextmanager
def _local_errors() -> Iterator[None]:
    """End a command that works on the data folder with a message and an exit code."""
    from pydantic import ValidationError

    from app.errors import ServiceError

    try:
        yield
    except ValidationError as error:
        for fault in error.errors():
            typer.echo(f"Error: STUMPERY_{str(fault['loc'][0]).upper()}: {fault['msg']}.", err=True)
        raise typer.Exit(MISUSED) from error
    except (ServiceError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(REFUSED) from error


@contextmanager
def _connect(url: str | None, key: str | None) -> Iterator["Client"]:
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


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _pairs(texts: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE options, where a value is JSON or else plain text."""
    pairs = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise typer.BadParameter(f"write {text!r} as NAME=VALUE.")
        try:
            pairs[name] = json.loads(value)
        except json.JSONDecodeError:
            pairs[name] = value
    return pairs
