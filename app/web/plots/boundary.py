"""One round's learner beside the ensemble so far, over two columns."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from app.errors import InputError
from app.resources.scheduler import reserve
from app.serving.inputs import predict_in_batches
from app.serving.reference_rows import load_reference
from app.serving.training_rows import row_weights
from app.web.plots.canvas import MUTED, WIDE, Drawing, class_colour, legend, text
from app.web.plots.plane import CELLS, Axis, typical_row
from app.web.plots.request import PlotRequest
from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.folds import sample_rows
from ensembles.model.describe import describe_round
from ensembles.model.ensemble import Ensemble

_POINTS = 400
_SURVEYED_ROWS = 5000
_MOST_NAMED_CLASSES = 28
_MOST_TOLD_BY_COLOUR = 8
_RULE_LETTERS = 72


class Points(NamedTuple):
    across: Floats
    up: Floats
    targets: Array

    @property
    def scale(self) -> Normalize:
        """Of colours for a regression's values, which a few far ones must not flatten."""
        return Normalize(*np.quantile(self.targets, [0.02, 0.98]))


def plot_boundary(plot: PlotRequest) -> Drawing:
    loaded, model = plot.loaded, plot.loaded.model
    n, classes = plot.round(model.n_rounds), loaded.schema.classes
    columns = _columns(plot)
    if loaded.origin:
        rows = plot.services.training_rows(loaded).fitted(loaded)
    else:
        rows = load_reference(loaded, plot.services.registry, labelled=True)
    data, shown = rows.data, sample_rows(rows.data.n_rows, _POINTS)
    reserve("plane", 8 * CELLS**2 * (model.n_features + 4 * model.n_outputs))
    across, up, grid, points = _plane(plot, data, columns, shown)
    shape = (len(up.values), len(across.values), -1)
    member = model.predict_member(grid, n - 1)
    whole = predict_in_batches(loaded, grid, n)
    weights = row_weights(loaded, rows, n - 1, rows.positions[shown]) if loaded.origin else None
    weights = data.weight[shown] if weights is None else weights
    rule = _short_rule(describe_round(model, n - 1, loaded.names))
    notes = ["Heavier rows are larger."] * bool(np.ptp(weights))
    notes += ["Other columns are held at typical values."] * (model.n_features > 2)
    # Such a member is a step on the score, not a prediction of the target.
    is_step = isinstance(model, Ensemble) and model.aggregation == "sum"

    def draw(figure: Figure) -> None:
        figure.set_size_inches(WIDE)
        left, right = figure.subplots(1, 2)
        for axes, said, title, note in [
            (left, member, f"Round {n} alone", rule),
            (right, whole, f"The ensemble after round {n}", " ".join(notes)),
        ]:
            said = said.reshape(shape)
            if classes:
                _paint_classes(axes, across, up, said, stretch=is_step and axes is left)
                _name_regions(axes, said.argmax(axis=2), classes)
            else:
                _paint_values(axes, across, up, said[..., 0], points, is_step and axes is left)
            _scatter(axes, points, weights, classes)
            across.label(axes, "x")
            up.label(axes, "y")
            axes.set_title(title, pad=19)
            axes.text(
                0, 1.02, note, color=MUTED, size=8.5, transform=axes.transAxes, in_layout=False
            )
        right.set_ylabel("")
        if classes and len(classes) <= _MOST_NAMED_CLASSES:
            colours = map(class_colour, range(len(classes)))
            dots = [Line2D([], [], color=one, marker="o", linestyle="") for one in colours]
            legend(figure, dots, [text(label, 24) for label in classes])

    return draw


def _short_rule(described: dict[str, Any]) -> str:
    if len(described["rule"]) > _RULE_LETTERS and described["split"]:
        return f"It first splits on {text(described['split']['feature'], 50)}."
    return text(described["rule"], _RULE_LETTERS)


def _columns(plot: PlotRequest) -> list[int]:
    """The columns across and up. The most important stand in for any that were not chosen."""
    chosen = [
        None if name is None else plot.column(name, option)
        for name, option in [(plot.options.x, "x"), (plot.options.y, "y")]
    ]
    if chosen[0] is not None and chosen[0] == chosen[1]:
        raise InputError("x and y name the same column; choose two different ones.")
    ranked = (plot.column(name, "x") for name in plot.ranked_features)
    spare = (column for column in ranked if column not in chosen)
    filled = [next(spare, None) if column is None else column for column in chosen]
    return [column for column in filled if column is not None]


def _plane(
    plot: PlotRequest, data: Data, columns: list[int], shown: Array
) -> tuple[Axis, Axis, Floats, Points]:
    """The axes, a row to predict for each cell, and where the `shown` rows stand.

    A model of one column has its target as the second axis.
    """
    schema, surveyed = plot.loaded.schema, sample_rows(data.n_rows, _SURVEYED_ROWS)
    names = plot.loaded.names
    sides = [(names.features[at], data.X[:, at], names.levels[at]) for at in columns]
    sides.append((schema.target, data.y, [str(one) for one in schema.classes or ()]))
    across, up = (Axis.of(name, cells[surveyed], levels) for name, cells, levels in sides[:2])
    grid = np.tile(
        typical_row(data.X[surveyed], data.categorical), (len(across.values) * len(up.values), 1)
    )
    for column, cells in zip(columns, np.meshgrid(across.values, up.values), strict=False):
        grid[:, column] = cells.ravel()
    preprocessor = plot.loaded.preprocessor
    if preprocessor.added:  # an axis that is itself an added column keeps its values
        grid, chosen = preprocessor.refresh(grid), grid[:, columns]
        grid[:, columns] = chosen
    jitter = np.random.default_rng(0).uniform(-0.35, 0.35, (2, len(shown)))
    places = across.places(sides[0][1][shown], jitter[0]), up.places(sides[1][1][shown], jitter[1])
    return across, up, grid, Points(*places, data.y[shown])


def _paint(axes: Axes, across: Axis, up: Axis, cells: Floats, **style: Any) -> Any:
    extent = (*across.limits, *up.limits)
    return axes.imshow(
        cells, extent=extent, origin="lower", aspect="auto", interpolation="none", **style
    )


def _paint_classes(axes: Axes, across: Axis, up: Axis, said: Floats, stretch: bool) -> None:
    """The leading class's colour, the stronger the further it is above chance."""
    chance = 1 / said.shape[2]
    lead = (said.max(axis=2, keepdims=True) - chance) / (1 - chance)
    if stretch and lead.max() > 0:
        lead = lead / lead.max()
    colours = np.array([to_rgb(class_colour(index)) for index in range(said.shape[2])])
    strength = 0.1 + 0.3 * lead
    _paint(axes, across, up, (1 - strength * (1 - colours[said.argmax(axis=2)])).clip(0, 1))


def _name_regions(axes: Axes, winners: Array, classes: list[Any]) -> None:
    """Where there are too many classes to tell by colour, write each on its region."""
    if len(classes) <= _MOST_TOLD_BY_COLOUR:
        return
    for index in np.flatnonzero(np.bincount(winners.ravel()) > 0.015 * winners.size):
        cells = np.argwhere(winners == index)
        middle = cells[np.abs(cells - np.median(cells, axis=0)).sum(axis=1).argmin()]
        up, across = (middle + 0.5) / winners.shape
        style = {"weight": "bold", "ha": "center", "va": "center", "clip_on": True}
        axes.text(across, up, text(classes[index], 14), style, transform=axes.transAxes)


def _paint_values(
    axes: Axes, across: Axis, up: Axis, said: Floats, points: Points, is_step: bool
) -> None:
    scale = CenteredNorm() if is_step else points.scale
    colours = "RdBu_r" if is_step else "viridis"
    image = _paint(axes, across, up, said, norm=scale, cmap=colours, alpha=0.55)
    axes.figure.colorbar(image, ax=axes, label="Step" if is_step else "Prediction", pad=0.02)


def _scatter(axes: Axes, points: Points, weights: Floats, classes: list[Any] | None) -> None:
    """A point's area follows its weight, within what can be seen."""
    areas = np.clip(weights / (weights.mean() or 1) * np.clip(900 / len(weights), 16, 70), 7, 420)
    order = np.argsort(-areas, kind="stable")  # the small ones on top
    targets = points.targets[order]
    if classes:
        colours = np.array([to_rgb(class_colour(index)) for index in targets])
    else:
        colours = colormaps["viridis"](points.scale(targets))
    axes.scatter(
        points.across[order],
        points.up[order],
        areas[order],
        colours,
        edgecolors="white",
        linewidths=0.4,
    )
