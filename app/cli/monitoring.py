"""The commands that watch a live model, label its log and compare versions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from app.cli.common import AsJson, Fields, Key, Ref, TableFile, Url, connect, given, pairs
from app.cli.versions import Alias, Name, split_alias

Since = Annotated[str | None, Option(help="An ISO date or time, by default in UTC.")]
Until = Annotated[str | None, Option(help="Up to, and not including, this time.")]


def monitor(
    ref: Ref,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Show drift and accuracy, by default for the last seven days."""
    from app.cli import display

    with connect(url, key) as client:
        report = client.monitor(ref, since=since, until=until)
    (display.as_json if as_json else display.monitor)(report)


def label(
    name: Name,
    file: TableFile,
    alias: Alias = "production",
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Join true targets to an alias's log, by id."""
    from app.cli import display

    name, alias = split_alias(name, alias)
    with connect(url, key) as client:
        labelled = client.label(name, file, alias, **pairs(fields))
    if as_json:
        return display.as_json(labelled)
    print(f"Matched {labelled['n_matched']:,} of {labelled['n_rows']:,} rows.")
    display.warnings(labelled["warnings"])


def log_dataset(
    name: Name,
    alias: Alias = "production",
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Store the labelled rows of an alias's log as a dataset, and print its id."""
    from app.cli import display

    with connect(url, key) as client:
        dataset = client.log_dataset(*split_alias(name, alias), since=since, until=until)
    if as_json:
        return display.as_json(dataset)
    print(dataset["id"])


def compare(
    first: Ref,
    second: Ref,
    file: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="Labelled rows.")
    ] = None,
    dataset: Annotated[str | None, Option(metavar="ID", help="A stored table instead.")] = None,
    weight: Annotated[str | None, Option(help="A column of row weights.")] = None,
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Say which of two models is better, if the rows can tell."""
    from app.cli import display

    if (file is None) == (dataset is None):
        raise BadParameter("give a file, or --dataset.")
    with connect(url, key) as client:
        rows = file or client.dataset(dataset or "")
        compared = client.compare(first, second, rows, **given(weight=weight) | pairs(fields))
    (display.as_json if as_json else display.comparison)(compared)
