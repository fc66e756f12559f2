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
    shadow: Annotated[
        int | None, Option(metavar="VERSION", help="Also score the rows with this version.")
    ] = None,
    no_shadow: Annotated[bool, Option("--no-shadow", help="Clear the alias's shadow.")] = False,
    log: Annotated[
        str | None, Option(metavar="COLUMN", help="Keep the scored rows, by this id column.")
    ] = None,
    log_days: Annotated[float | None, Option(help="For so long.  [default: 30]")] = None,
    no_log: Annotated[bool, Option("--no-log", help="Stop keeping the scored rows.")] = False,
    note: Note = None,
    force: Annotated[bool, Option("--force", help="Even if callers would break.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Point an alias at a model, by default with the threshold that it last had there."""
    from app.cli import display

    if log_days is not None and log is None:
        raise typer.BadParameter("it needs --log.", param_hint="--log-days")
    options = given(threshold=threshold, shadow=shadow, note=note, force=force)
    options |= {} if log is None else {"log": given(id=log, days=log_days)}
    for name, is_cleared in {"threshold": no_threshold, "shadow": no_shadow, "log": no_log}.items():
        if is_cleared and name in options:
            raise typer.BadParameter(f"it does not go with --{name}.", param_hint=f"--no-{name}")
        options |= {name: None} if is_cleared else {}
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
        moved = client.rollback(*split_alias(name, alias), note)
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
        entries = list(islice(client.history(*split_alias(name, alias)), limit))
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


def split_alias(ref: str, default_alias: str) -> tuple[str, str]:
    name, _, alias = ref.partition("@")
    return name, alias or default_alias
