"""Which features matter, and how the prediction follows one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.api.analysis import Dependence, dependence
from app.errors import InputError
from app.web.plots import canvas
from app.web.plots.canvas import GREEN, Drawing, percents, text
from app.web.plots.request import PlotRequest
from ensembles.arrays import Floats

_MOST_FEATURES = 20
_MOST_CURVES = 6


def plot_importance(plot: PlotRequest) -> Drawing:
    importances, is_permuted = plot.importances, plot.diagnostics.permutation_importances
    if not importances:
        raise InputError(
            "This model has no importances, as it has no trees and its features were not shuffled "
            "in training; POST /models/{ref}/evaluate measures them with `importance`."
        )
    names, values = zip(*list(importances.items())[:_MOST_FEATURES], strict=True)
    loss = "Brier score" if plot.loaded.schema.classes else "RMSE"
    name = "Importance"
    if len(importances) > len(names):
        name += f", the top {len(names)} of {len(importances):,} features"

    def draw(figure: Figure) -> None:
        figure.set_figheight(min(figure.get_figheight(), 0.9 + 0.66 * len(names)))
        axes = figure.add_subplot(ylim=(len(names) - 0.4, -0.6))
        canvas.title(figure, name)
        bars = axes.barh(range(len(names)), values, 0.7, color=GREEN)
        axes.set_yticks(range(len(names)), [text(one) for one in names])
        axes.set_xlim(min(0, *values), 1.15 * max(0, *values) or None)
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
        style = ".1%" if not is_permuted else _digits(max(map(abs, values)))
        labels = [format(one, f"z{style}") for one in values]
        for bar, label in zip(bars, labels, strict=True):
            end = (max(bar.get_width(), 0), bar.get_center()[1])
            axes.annotate(label, end, (3, 0), textcoords="offset points", va="center", size=8.5)
        axes.set_xlabel(
            f"Rise in {loss} when shuffled" if is_permuted else "Share of the splits' gain"
        )

    return draw


def plot_dependence(plot: PlotRequest) -> Drawing:
    loaded, chosen = plot.loaded, plot.class_index()
    classes = loaded.schema.classes
    found = dependence(loaded, plot.services, plot.options.feature or plot.ranked_features[0])
    curves = np.reshape(found.predictions, (len(found.values), loaded.model.n_outputs)).T
    if classes is None or len(classes) == 2:
        outputs = [(loaded.schema.positive_index or 0) if chosen is None else chosen]
    else:
        most_moved = np.argsort(-np.ptp(curves, axis=1), kind="stable")[:_MOST_CURVES]
        outputs = sorted(most_moved.tolist()) if chosen is None else [chosen]
    if classes is None:
        up = f"Mean predicted {text(loaded.schema.target)}"
    elif len(outputs) == 1:
        up = f"Mean probability of {text(classes[outputs[0]])}"
    else:
        up = "Mean probability" + (" (most moved classes)" * (len(classes) > len(outputs)))

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot()
        canvas.title(figure, f"Dependence on {text(found.feature, 50)}")
        (_draw_levels if found.type == "category" else _draw_curves)(axes, found, curves[outputs])
        side = axes.xaxis if found.type == "category" else axes.yaxis
        side.set_label_text(up)
        if classes:
            side.set_major_formatter(percents())
            if len(outputs) > 1:
                canvas.legend(figure, axes.lines, [text(classes[one], 24) for one in outputs])
        axes.grid()

    return draw


def _draw_levels(axes: Axes, found: Dependence, curves: Floats) -> None:
    order = np.argsort(curves[0], kind="stable")
    for rank, curve in enumerate(curves):
        axes.plot(curve[order], range(len(order)), "o", color=_colour(rank, len(curves)))
    axes.set_yticks(range(len(order)), [text(found.values[index]) for index in order])
    axes.set_ylim(-0.6, len(order) - 0.4)
    axes.locator_params("x", nbins=5)


def _draw_curves(axes: Axes, found: Dependence, curves: Floats) -> None:
    values = np.array(found.values, "datetime64[s]" if found.type == "date" else np.float64)
    for rank, curve in enumerate(curves):
        axes.plot(values, curve, ".-", color=_colour(rank, len(curves)))
    axes.set_xlabel(text(found.feature, 60) + ".score" * (found.type == "text"))
    if found.type == "number":
        canvas.check_drawable(found.feature, values)
        axes.locator_params("x", nbins=6)


def _digits(largest: float) -> str:
    """A format that gives the largest value three digits, and all others as many decimals."""
    decimals = 2 - int(np.floor(np.log10(largest or 1)))
    return f",.{max(decimals, 0)}f" if abs(decimals) < 9 else ".2e"


def _colour(rank: int, n_curves: int) -> str:
    return GREEN if n_curves == 1 else canvas.class_colour(rank)
