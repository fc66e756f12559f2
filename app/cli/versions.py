"""The commands that promote, roll back and tag versions."""

from itertools import islice
from typing import Annotated

import typer
from typer import Argument, Option

from app.cli.common import AsJson, Key, Ref, Threshold, Url, connect, given, text_pairs

Name = Annotated[str, Argument(metavar="NAME[@ALIAS]", help="A model's name, and an alias of it.")]
Alias = Annotated[str, Option(help="The alias, unless it follows the name.")]
Note = Annotated[str | None, Option(help="Why, for the alias's history.")]


def promote(
    ref: Ref,
    alias: str = "production",
    threshold: Threshold = None,
    no_threshold: Annotated[
        bool, Option("--no-threshold", help="Clear the threshold that it last had here.")
    ] = False,
    note: Note = None,
    force: Annotated[bool, Option("--force", help="Even if callers would break.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Point an alias at a model, by default with the threshold that it last had there."""
    from app.cli import display

    if no_threshold and threshold is not None:
        raise typer.BadParameter("it does not go with --threshold.", param_hint="--no-threshold")
    options = given(threshold=threshold, note=note, force=force)
    options |= {"threshold": None} if no_threshold else {}
    with connect(url, key) as client:
        model = client.model(ref)
        moved = client.promote(model["name"], model["version"], alias, **options)
    (display.as_json if as_json else display.alias)(moved)


def rollback(
    name: Name,
    alias: Alias = "production",
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Restore an alias's state before its last move."""
    from app.cli import display

    with connect(url, key) as client:
        moved = client.rollback(*_split(name, alias), note)
    (display.as_json if as_json else display.alias)(moved)


def history(
    name: Name,
    alias: Alias = "production",
    limit: Annotated[int | None, Option(min=0, help="Show only the newest so many.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Show an alias's moves, newest first."""
    from app.cli import display

    with connect(url, key) as client:
        entries = list(islice(client.history(*_split(name, alias)), limit))
    (display.as_json if as_json else display.history)(entries)


def tag(
    ref: Ref,
    tags: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")] = None,
    remove: Annotated[list[str] | None, Option(metavar="KEY", help="Repeatable.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Set or remove a model's tags."""
    from app.cli import display

    changes = dict.fromkeys(remove or ()) | text_pairs(tags)
    with connect(url, key) as client:
        model = client.tag(ref, changes)
    (display.as_json if as_json else display.model)(model)


def _split(ref: str, default_alias: str) -> tuple[str, str]:
    name, _, alias = ref.partition("@")
    return name, alias or default_alias
