"""The commands that bring a model's file in, and write one out."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from app.cli.common import AsJson, Fields, Key, Ref, Url, connect, given, pairs


def import_model(
    file: Annotated[
        Path,
        Argument(exists=True, dir_okay=False, help="From an export, LightGBM or XGBoost."),
    ],
    name: Annotated[str | None, Option(help="Each import adds a version.")] = None,
    target: Annotated[str | None, Option("--target", "-t", help="What it predicts.")] = None,
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Its labels, in the order of its probabilities.")
    ] = None,
    columns: Annotated[
        str | None, Option(metavar="A,B", help="Its columns, in the order that it was trained on.")
    ] = None,
    dataset: Annotated[
        str | None,
        Option(metavar="FILE|ID", help="Rows that it has not seen, for drift and intervals."),
    ] = None,
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Add a model's file as a version."""
    from app.cli import display

    options = given(target=target, classes=_labels(classes), columns=columns and columns.split(","))
    with connect(url, key) as client:
        if dataset:
            is_file = Path(dataset).exists()
            options["dataset"] = (
                client.upload(dataset, temporary=True)["id"] if is_file else dataset
            )
        model = client.import_model(file, name, **options | pairs(fields))
    (display.as_json if as_json else display.model)(model)


def export_model(
    ref: Ref,
    output: Annotated[Path, Argument(dir_okay=False, help="Ending in .onnx, it gets a graph.")],
    url: Url = None,
    key: Key = None,
) -> None:
    """Write a model to a file. Through an alias, it keeps the alias's threshold."""
    with connect(url, key) as client:
        client.export_model(ref, output)


def _labels(text: str | None) -> list[Any] | None:
    """Numbers and truth values, if all are such, as a table's would be."""
    if text is None:
        return None
    labels = [pairs([f"={label}"])[""] for label in text.split(",")]
    return labels if all(isinstance(label, int | float) for label in labels) else text.split(",")
