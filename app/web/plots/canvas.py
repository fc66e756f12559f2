"""The look that all plots share, and figures as bytes."""

import threading
import warnings
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import TypeAlias

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from app.errors import InputError
from app.resources.scheduler import holding
from ensembles.arrays import Floats

INK, MUTED, FAINT, LINE = "#1c2622", "#5a6862", "#b4bfb9", "#e6eae6"
GREEN, BLUE, ORANGE = "#1d6b50", "#2f6fb0", "#d9731f"
SIZE = (6.4, 4.2)
WIDE = (11.0, 4.6)

# A plot first gathers its numbers, which any thread may do, and returns what then draws them.
Drawing: TypeAlias = Callable[[Figure], None]

_LARGEST = 1e305
_FIRST_COLOURS = [BLUE, ORANGE, "#2e9468", "#c2415c", "#8462b8", "#8c6239", "#d977b8", "#2aa6b8"]
_MORE_COLOURS = [to_hex(matplotlib.colormaps["tab20b"](7 * index % 20)) for index in range(20)]
_SOURCES: dict[str | None, str] = {
    "out_of_bag": ", on out-of-bag rows",
    "cross_validation": ", by cross-validation",
    "holdout": ", on held-out rows",
    "training": ", on the training rows",
}
_DRAWING = threading.Lock()  # matplotlib is not thread-safe

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # a $ in a label is a dollar
        "svg.fonttype": "none",  # text stays text, in whatever script
        "svg.hashsalt": "stumpery",
        "font.size": 9.5,
        "text.color": INK,
        "axes.edgecolor": FAINT,
        "axes.labelcolor": MUTED,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10.5,
        "axes.titlepad": 9,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "axes.formatter.limits": (-4, 9),
        "date.converter": "concise",
        "grid.color": LINE,
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "legend.frameon": False,
        "legend.fontsize": 9,
        "savefig.dpi": 110,
    }
)
# A PNG shows a box for a letter that the font lacks. The warning would put that letter in the log.
warnings.filterwarnings("ignore", message=r"Glyph \d+|Matplotlib currently does not support")


def render(drawing: Drawing, file_format: str) -> bytes:
    buffer = BytesIO()
    with holding(_DRAWING):
        figure = Figure(figsize=SIZE, layout="constrained")
        drawing(figure)
        metadata = {"Date": None} if file_format == "svg" else None
        figure.savefig(buffer, format=file_format, metadata=metadata)
    return buffer.getvalue()


def text(value: object, longest: int = 32) -> str:
    """A user's text on one short line, without the characters that XML forbids."""
    whole = str(value)
    if len(whole) > longest:
        # Long names tend to differ at their ends.
        tail = longest // 3
        whole = f"{whole[: longest - tail - 1]}…{whole[-tail:]}"
    return "".join(one if one.isprintable() else " " for one in whole)


def check_drawable(name: str, values: Floats) -> None:
    """Near the largest float, an axis overflows when it is given margins and ticks."""
    if (np.abs(values) > _LARGEST).any():
        raise InputError(f"{text(name)} has values too large to draw; choose another column.")


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def percents() -> FuncFormatter:
    return FuncFormatter(lambda share, _: f"{100 * share:.4g}%")


def class_colour(index: int) -> str:
    colours = [*_FIRST_COLOURS, *_MORE_COLOURS]
    return colours[index % len(colours)]


def legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Below the plot, in as many columns as fit."""
    inches = 0.6 + 0.075 * max(map(len, labels))
    columns = max(1, min(len(labels), int(figure.get_figwidth() / inches)))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, columnspacing=1.2)


def label_categories(axes: Axes, side: str, levels: Sequence[object]) -> None:
    """Name the positions 0, 1, ... on the side "x" or "y", slanted where they would collide."""
    labels = [text(level, 20) for level in levels]
    if side == "y":
        axes.set_yticks(range(len(labels)), labels)
    elif len(labels) * max(map(len, labels)) > 56:
        axes.set_xticks(range(len(labels)), labels, rotation=40, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(range(len(labels)), labels)


def title(figure: Figure, name: str, source: str | None = None) -> None:
    """Over the whole figure, as long labels push the axes aside. `source` is a metric's."""
    figure.suptitle(name + _SOURCES.get(source, ""), x=0.015, ha="left", size=11)
