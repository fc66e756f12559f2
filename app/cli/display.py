"""What the commands print: answers on standard output, and all else on standard error."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn
from rich.table import Column, Table

from stumpery import RefusedError, schemas

SHOWN_PREDICTIONS = 40
_ROUND_FIELDS = (
    "round",
    "error",
    "alpha",
    "train_error",
    "validation_error",
    "error_bound",
    "rule",
)
_UNWRAPPED = 10_000
_MAX_WRAPPED_ROWS = 200  # rich takes about a millisecond to lay a row out
_MAX_PADDED_WIDTH = 100


def as_json(answer: object) -> None:
    print(json.dumps(answer, indent=2 if sys.stdout.isatty() else None))


def model(model: schemas.Model) -> None:
    facts = {
        "model": f"{model['name']}@{model['version']}",
        "id": model["id"],
        "status": model["status"],
        "error": model["error"],
        "aliases": ", ".join(model["aliases"]),
        "tags": ", ".join(f"{key}={value}" for key, value in model["tags"].items()),
        "algorithm": model["algorithm"],
        "target": f"{model['target']} ({model['task']})",
        "positive class": model["positive_class"],
        "table": f"{model['n_rows']:,} rows, {len(model['features']):,} features",
        "metrics": _metrics(model),
        "95% intervals": ", ".join(
            f"{name} {_text(bounds[0])} to {_text(bounds[1])}"
            for name, bounds in (model["metric_intervals"] or {}).items()
            if bounds
        ),
        "seconds": model["train_seconds"],
    }
    _facts(facts)
    warnings(model["warnings"])


def models(models: Sequence[schemas.Model]) -> None:
    rows = [
        {
            "model": f"{one['name']}@{one['version']}",
            "aliases": ", ".join(one["aliases"]),
            "status": one["status"],
            "algorithm": one["algorithm"],
            "target": one["target"],
            "rows": one["n_rows"],
            "metrics": _metrics(one),
        }
        for one in models
    ]
    _table(rows, "No models yet. Make one with `stumpery train`.")


def rounds(rounds: Sequence[Mapping[str, Any]]) -> None:
    fields = [name for name in _ROUND_FIELDS if any(one[name] is not None for one in rounds)]
    _table([{name: one[name] for name in fields} for one in rounds], "No rounds yet.")


def predictions(lines: Iterable[str]) -> None:
    rows = list(islice(csv.DictReader(lines), SHOWN_PREDICTIONS + 1))
    _table(rows[:SHOWN_PREDICTIONS], "The file has no rows.")
    if len(rows) > SHOWN_PREDICTIONS:
        _note(f"These are the first {SHOWN_PREDICTIONS} rows. --output FILE writes them all.")


def reasons(explained: schemas.Explanations) -> None:
    by_row = zip(explained["predictions"], explained["reasons"], strict=True)
    rows = [
        {"row": number, "prediction": prediction, **reason}
        for number, (prediction, ranked) in enumerate(by_row, 1)
        for reason in ranked
    ]
    _table(rows, "The file has no rows.")
    warnings(explained["warnings"])


def alias(alias: schemas.Alias) -> None:
    threshold = "" if alias["threshold"] is None else f", with the threshold {alias['threshold']}"
    print(f"{alias['name']}@{alias['alias']} is now version {alias['version']}{threshold}.")
    if alias["shadow"]:
        print(f"Version {alias['shadow']} is its shadow.")
    if log := alias["log"]:
        print(f"It keeps rows by {_text(log['id'])} for {log['days']:g} days.")


def monitor(report: schemas.MonitorReport) -> None:
    drifted = [one["name"] for one in report["features"] if one["drifted"]]
    drifted += ["the prediction"] if report["prediction"]["drifted"] else []
    unmeasured = "nothing" if report["has_reference"] else "not measured"
    totals = {name: _figures(report[name]) for name in ("estimated", "realised", "shadow", "log")}
    _facts({"rows": report["n_rows"], "drifted": ", ".join(drifted) or unmeasured, **totals})
    fields = ("name", "drifted", "distance", "missing_rate", "unseen_rate", "out_of_range_rate")
    if report["n_rows"]:
        _table([{name: dict(one)[name] for name in fields} for one in report["features"]], "")
    warnings(report["warnings"])


def comparison(compared: schemas.Comparison) -> None:
    names = [f"{one['name']}@{one['version']}" for one in compared["models"]]
    facts: dict[str, object] = {"rows": compared["n_rows"]}
    facts |= {
        name: _figures(one["metrics"]) for name, one in zip(names, compared["models"], strict=True)
    }
    for metric, one in compared["differences"].items():
        bounds = " to ".join(map(_text, one["interval"] or ()))
        facts[f"{metric} difference"] = _text(one["difference"]) + (bounds and f" ({bounds})")
    by_id = {one["model_id"]: name for name, one in zip(names, compared["models"], strict=True)}
    _facts(facts | {"winner": by_id.get(compared["winner"], "none: these rows cannot tell")})
    warnings(compared["warnings"])


def history(entries: Sequence[Mapping[str, Any]]) -> None:
    fields = ("at", "action", "version", "threshold", "shadow", "by", "note")
    _table([{name: entry[name] for name in fields} for entry in entries], "No moves yet.")


def warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _note(f"Warning: {warning}", "yellow")


def error(error: Exception) -> None:
    _note(f"Error: {error}", "red")
    for cell in error.errors if isinstance(error, RefusedError) else ():
        place = ", ".join(
            f"{part} {value}"
            for part, value in [("row", cell["row"]), ("column", cell["column"])]
            if value is not None
        )
        _note(f"  {place}: {cell['message']}")


@contextmanager
def progress_bar() -> Iterator[Callable[[schemas.Model], None]]:
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("uploading", total=None)
        yield lambda model: bar.update(
            task, description=model["status"], completed=model["progress"], total=1
        )


def _console(stderr: bool = False) -> Console:
    """Takes no text for markup, and wraps none that goes to a pipe."""
    width = None if sys.stdout.isatty() else _UNWRAPPED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def _note(text: str, style: str | None = None) -> None:
    _console(stderr=True).print(_text(text), style=style, soft_wrap=True)


def _facts(facts: Mapping[str, object]) -> None:
    grid = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, value in facts.items():
        if value not in (None, ""):
            grid.add_row(name, _text(value))
    _console().print(grid)


def _figures(figures: Mapping[str, object] | None) -> str:
    known = {name: value for name, value in (figures or {}).items() if value is not None}
    return ", ".join(f"{name} {_text(value)}" for name, value in known.items())


def _table(rows: Sequence[Mapping[str, Any]], if_empty: str) -> None:
    if not rows:
        return _note(if_empty)
    are_numbers = [isinstance(value, int | float) for value in rows[0].values()]
    if len(rows) > _MAX_WRAPPED_ROWS or not sys.stdout.isatty():
        return _unwrapped_table(rows, are_numbers)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, is_number in zip(rows[0], are_numbers, strict=True):
        table.add_column(_text(name), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row.values()))
    _console().print(table)


def _unwrapped_table(rows: Sequence[Mapping[str, Any]], are_numbers: list[bool]) -> None:
    """A line for each row. One very long cell does not widen all the others of its column."""
    columns = []
    for name, is_number in zip(rows[0], are_numbers, strict=True):
        texts = [_text(name), *(_text(row[name]) for row in rows)]
        sizes = [len(text) if text.isascii() else cell_len(text) for text in texts]
        width = min(max(sizes), _MAX_PADDED_WIDTH)
        pad = str.rjust if is_number else str.ljust
        columns.append(
            [pad(text, width + len(text) - size) for text, size in zip(texts, sizes, strict=True)]
        )
    header, *lines = map("   ".join, zip(*columns, strict=True))
    for line in (header, "-" * cell_len(header), *lines):
        sys.stdout.write(f"{line.rstrip()}\n")


def _metrics(model: schemas.Model) -> str:
    metrics = model["metrics"] or {}
    values = [f"{name} {_text(value)}" for name, value in metrics.items() if type(value) is float]
    return f"{', '.join(values)} ({metrics['source']})" if values else ""


def _text(value: object) -> str:
    """Control characters are spelled out, so that a table's text cannot drive the terminal."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in text)
