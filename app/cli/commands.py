"""The commands. Each imports what it needs, so that --help answers at once."""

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

from app.cli import monitoring, transfer, versions
from app.cli.common import (
    AsJson,
    DataDir,
    Fields,
    Key,
    Ref,
    TableFile,
    Threshold,
    Url,
    connect,
    given,
    local_errors,
    pairs,
    text_pairs,
)

if TYPE_CHECKING:
    from app.cli.offline import OfflineClient
    from stumpery import Client

main = typer.Typer(
    name="stumpery",
    help="Train and serve ensembles, from a table as it is.",
    epilog="Exit codes: 0 done, 1 refused or failed, 2 wrong usage, 3 no answer from the service.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@main.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="Server processes.")] = 1,
    data_dir: DataDir = None,
) -> None:
    """Run the service, with its web page at / and Swagger UI at /docs."""
    with local_errors():
        from app import server

        server.serve(host, port, workers, data_dir)


@main.command()
def backup(
    destination: Annotated[Path, Argument(help="A new folder.")], data_dir: DataDir = None
) -> None:
    """Copy the data folder, also while it is served. To restore, serve the copy."""
    with local_errors():
        from app.registry.backup import back_up
        from app.settings import Settings

        back_up(data_dir or Settings().data_dir, destination)
    typer.echo(f"Backed up. To restore: stumpery serve --data-dir {destination}")


@main.command()
def train(
    files: Annotated[
        list[Path] | None,
        Argument(exists=True, dir_okay=False, help="Tables in any format, joined by column name."),
    ] = None,
    target: Annotated[str | None, Option("--target", "-t", help="The column to predict.")] = None,
    name: Annotated[str | None, Option(help="Each training adds a version.")] = None,
    source: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Take the defaults from its recipe.")
    ] = None,
    dataset: Annotated[
        list[str] | None, Option(metavar="ID", help="A stored table to train on. Repeatable.")
    ] = None,
    algorithm: Annotated[
        str | None,
        Option(
            "--algorithm",
            "-a",
            help="gradient_boosting (the default), adaboost, bagging, random_forest, output_codes, "
            "voting, stacking, or auto to try them and keep the best.",
        ),
    ] = None,
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="NAME=VALUE", help="As in max_depth=3. Repeatable."),
    ] = None,
    positive_class: Annotated[
        str | None, Option(metavar="LABEL", help="Of two classes, the event to detect.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeatable.")
    ] = None,
    exposure: Annotated[
        str | None, Option(metavar="COLUMN", help="Time at risk, as for loss=poisson.")
    ] = None,
    monotone: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=1|-1", help="The prediction only rises, or only falls. Repeatable."),
    ] = None,
    validation: Annotated[
        str | None, Option(help="auto (the default), a share to hold out, or 0.")
    ] = None,
    tag: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A label of your own. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the task and the features as JSON; train nothing.")
    ] = False,
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Train a model from files or datasets. Ctrl-C cancels the training."""
    from app.cli import display

    if not (files or dataset):
        raise typer.BadParameter("give a file, or --dataset.")
    if target is None and source is None:
        raise typer.BadParameter("give it, or --from.", param_hint="--target")
    options = given(name=name, algorithm=algorithm, params=pairs(param), ignore=ignore)
    options |= given(from_=source, positive_class=positive_class, tags=text_pairs(tag))
    options |= given(exposure=exposure, monotone=pairs(monotone) or None)
    options |= pairs([f"validation={validation}"] if validation else []) | pairs(fields)
    if dry_run:
        with connect(url, key) as client:
            table = _training_table(client, files or [], dataset or [], source, options)
            return display.as_json(client.preview(table, target, **options))
    with connect(url, key) as client, display.progress_bar() as advance:
        table = _training_table(client, files or [], dataset or [], source, options)
        model = client.train(table, target, wait=False, **options)
        try:
            model = client.wait(model["id"], advance)
        except KeyboardInterrupt:
            client.cancel(model["id"])
            raise
    (display.as_json if as_json else display.model)(model)


def _training_table(
    client: "Client", files: list[Path], ids: list[str], source: str | None, options: dict[str, Any]
) -> Any:
    """One file as it is. Several tables are joined by the service, so each is stored first."""
    from stumpery.schemas import ReadOptions

    if len(files) == 1 and not ids:
        return files[0]
    known: dict[str, Any] = {**(client.model(source) if source else {}), **options}
    reading = given(**{name: known.get(name) for name in ReadOptions.__annotations__})
    uploaded = [client.upload(file, temporary=True, **reading) for file in files]
    return [*map(client.dataset, ids), *uploaded]


@main.command()
def predict(
    ref: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="An id, name, name@3 or name@alias; or a model file, which needs no server.",
        ),
    ],
    file: TableFile,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="A .csv or .parquet to write.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to copy across. Repeatable.")
    ] = None,
    threshold: Threshold = None,
    coverage: Annotated[
        float | None, Option(help="Add intervals or sets that hold this share, such as 0.9.")
    ] = None,
    rounds: Annotated[int | None, Option(help="Use only the first so many rounds.")] = None,
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Predict a file's rows. A terminal shows the first ones; a pipe gets them all, as CSV."""
    from app.cli import display
    from stumpery.bodies import answer_type

    try:
        answer_type(output or "")
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--output") from None
    if as_json and (output or keep):
        raise typer.BadParameter("it goes with neither --output nor --keep.", param_hint="--json")
    options = given(threshold=threshold, coverage=coverage, rounds=rounds) | pairs(fields)
    with _scorer(ref, url, key) as client, TemporaryDirectory() as folder:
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
def explain(
    ref: Ref,
    file: TableFile,
    top: Annotated[int, Option(min=1, help="The reasons for each row.")] = 3,
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Show the strongest reasons for each row's prediction."""
    from app.cli import display

    with connect(url, key) as client:
        explained = client.explain(ref, file, **given(top=top) | pairs(fields))
    (display.as_json if as_json else display.reasons)(explained)


@contextmanager
def _scorer(ref: str, url: str | None, key: str | None) -> Iterator["Client | OfflineClient"]:
    """A bare word always names a served model, even if a file has that name."""
    if "/" not in ref and not ("." in ref and Path(ref).is_file()):
        with connect(url, key) as client:
            yield client
        return
    with local_errors():
        from app.cli.offline import OfflineClient

        yield OfflineClient()


@main.command()
def models(
    ref: Annotated[str | None, Argument(metavar="[MODEL]", help="Show this one in full.")] = None,
    name: Annotated[str | None, Option(help="List only this name's versions.")] = None,
    tag: Annotated[
        list[str] | None, Option(metavar="KEY[=VALUE]", help="List only models with this tag.")
    ] = None,
    limit: Annotated[int | None, Option(min=0, help="List only the newest so many.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """List the models, newest first, or show one."""
    from app.cli import display

    with connect(url, key) as client:
        if ref:
            return (display.as_json if as_json else display.model)(client.model(ref))
        listed = list(islice(client.models(name, tags=tag or ()), limit))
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

    with connect(url, key) as client:
        listed = list(islice(client.rounds(ref), limit))
    (display.as_json if as_json else display.rounds)(listed)


@main.command()
def schema(ref: Ref, url: Url = None, key: Key = None) -> None:
    """Print the JSON Schema of one row to predict."""
    from app.cli import display

    with connect(url, key) as client:
        display.as_json(client.schema(ref))


for command in (
    *(versions.promote, versions.rollback, versions.history, versions.tag),
    *(monitoring.monitor, monitoring.label, monitoring.log_dataset, monitoring.compare),
):
    main.command()(command)
main.command("import")(transfer.import_model)
main.command("export")(transfer.export_model)
