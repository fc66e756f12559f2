"""The errors, their bound and the votes, round by round."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.web.plots.canvas import BLUE, FAINT, GREEN, ORANGE, Drawing, legend, percents, title
from app.web.plots.request import PlotRequest
from ensembles.arrays import Floats

_CURVES = {
    "error": ("Member's own error", FAINT, "-"),
    "error_bound": ("Error bound", GREEN, "--"),
    "train_error": ("Training error", BLUE, "-"),
    "validation_error": ("Validation error", ORANGE, "-"),
}
_MOST_DOTS = 30


def plot_rounds(plot: PlotRequest) -> Drawing:
    model = plot.loaded.model
    history = {name: values for name, values in model.history.items() if np.isfinite(values).any()}
    panels_below = {}
    if "max_residual" in history:  # AdaBoost.R2, whose members' errors are shares and no RMSE
        panels_below["Loss"] = history.pop("error")
    if "alpha" in history and np.nanmin(history["alpha"]) < np.nanmax(history["alpha"]):
        panels_below["Vote (alpha)"] = history["alpha"]

    def draw(figure: Figure) -> None:
        heights = [4 - len(panels_below)] + [1] * len(panels_below)
        panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)
        errors, lowest = panels[0, 0], panels[-1, 0]
        curves = {name: style for name, style in _CURVES.items() if name in history}
        for name, (_, colour, dashes) in curves.items():
            _line(errors, history[name], colour, dashes)
        title(figure, "How the ensemble learned")
        errors.set_ylabel("Error" if model.n_classes else "RMSE")
        if model.n_classes:
            errors.yaxis.set_major_formatter(percents())
        for axes, (label, values) in zip(panels[1:, 0], panels_below.items(), strict=True):
            _line(axes, values, GREEN, "-")
            axes.set_ylabel(label)
        lowest.set_xlabel("Round")
        lowest.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5]))
        for axes in panels.flat:
            axes.set_ylim(bottom=0)
            axes.grid(axis="y")
        if curves:
            legend(figure, errors.lines, [label for label, _, _ in curves.values()])

    return draw


def _line(axes: Axes, values: Floats, colour: str, dashes: str) -> None:
    marker = "o" if np.isfinite(values).sum() <= _MOST_DOTS else ""
    rounds = np.arange(1, len(values) + 1)
    axes.plot(rounds, values, color=colour, linestyle=dashes, marker=marker, markersize=3.5)
    axes.update_datalim([(1, 0)])
