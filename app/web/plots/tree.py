"""The top of one round's tree, from left to right so that long conditions have room."""

import textwrap
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from app.errors import InputError
from app.web.plots.canvas import FAINT, GREEN, MUTED, Drawing, class_colour, number, text
from app.web.plots.request import PlotRequest
from ensembles.model.describe import describe_tree
from ensembles.model.ensemble import Ensemble

_LEVEL_INCHES, _LEAF_INCHES = 2.25, 0.56
_LETTERS = 25


class Box(NamedTuple):
    node: dict[str, Any]
    level: int
    height: float
    children: list["Box"]


def plot_tree(plot: PlotRequest) -> Drawing:
    loaded, depth, n = plot.loaded, plot.options.depth, plot.round(1)
    model, classes = loaded.model, loaded.schema.classes or []
    most_nodes = loaded.model.n_outputs * 2 ** (depth + 1)
    tree = describe_tree(loaded.model, n - 1, loaded.names, most_nodes)
    if tree is None:
        raise InputError(
            f"The member of round {n} is not a single tree; plot its boundary instead."
        )
    title, roots = f"The tree of round {n}", tree["roots"]
    is_by_class = len(roots) > 1 and len(roots) >= len(classes) > 2
    chosen = (plot.class_index() or 0) if is_by_class else 0
    if is_by_class:
        title += f", for the class {text(classes[chosen])}"
    elif len(classes) == 2 and isinstance(model, Ensemble) and model.aggregation == "sum":
        title += f", as steps toward {text(classes[1])}"  # whichever class is the positive one
    root = _place(tree["nodes"], roots[chosen], 0, depth, count())
    boxes = list(_walk(root))

    def draw(figure: Figure) -> None:
        levels, leaves = 1 + max(box.level for box in boxes), 1 + max(box.height for box in boxes)
        figure.set_size_inches(_LEVEL_INCHES * max(levels, 2), _LEAF_INCHES * leaves + 0.7)
        axes = figure.add_subplot(title=title, xlim=(-0.5, max(levels, 2) - 0.5))
        axes.set_ylim(leaves - 0.4, -0.6)
        axes.set_axis_off()
        for box in boxes:
            _draw_branches(axes, box)
            _draw_box(axes, box, classes)

    return draw


def _place(nodes: list[Any], index: int, level: int, depth: int, heights: Iterator[int]) -> Box:
    """Ends take the next free height, and a split stands midway between its children."""
    node = nodes[index]
    if level == depth or node.get("left") is None or node.get("right") is None:
        return Box(node, level, next(heights), [])
    children = [_place(nodes, node[side], level + 1, depth, heights) for side in ("left", "right")]
    return Box(node, level, (children[0].height + children[1].height) / 2, children)


def _walk(box: Box) -> Iterator[Box]:
    yield box
    for child in box.children:
        yield from _walk(child)


def _draw_branches(axes: Axes, box: Box) -> None:
    for child, answer, side in zip(
        box.children, ("true", "false"), ("bottom", "top"), strict=False
    ):
        across = [box.level, box.level + 0.5, box.level + 0.5, child.level]
        up = [box.height, box.height, child.height, child.height]
        axes.plot(across, up, color=FAINT, linewidth=0.8 + 3 * child.node["cover"])
        place = (box.level + 0.48, child.height)
        axes.text(*place, answer, color=MUTED, size=7.5, ha="right", va=side, in_layout=False)


def _draw_box(axes: Axes, box: Box, classes: list[Any]) -> None:
    node, share = box.node, f"{100 * box.node['cover']:.3g}%"
    if "condition" in node:
        name = node["feature"]
        condition = node["condition"].replace(name, text(name, _LETTERS), 1)
        lines = textwrap.wrap(text(condition, 2 * _LETTERS), _LETTERS)
        label = "\n".join(lines if box.children else [*lines, f"{share}, splits further"])
        fill, edge = to_rgba("white"), to_rgba(FAINT)
    else:
        answer = node["prediction"]
        is_class = any(type(one) is type(answer) and one == answer for one in classes)
        label = f"{text(answer, _LETTERS) if is_class else number(answer)}\n{share} of the weight"
        edge = to_rgba(class_colour(classes.index(answer)) if is_class else GREEN)
        fill = (0.85 + 0.15 * edge[0], 0.85 + 0.15 * edge[1], 0.85 + 0.15 * edge[2], 1)
    frame = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": edge}
    place = (box.level, box.height)
    axes.text(*place, label, size=8, ha="center", va="center", bbox=frame, in_layout=False)
