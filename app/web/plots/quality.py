"""How good a model is, on the rows that gave its metrics."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from app.errors import ConflictError, InputError
from app.web.plots import canvas
from app.web.plots.canvas import FAINT, GREEN, INK, ORANGE, Drawing, number, percents, text
from app.web.plots.request import NOT_VALIDATED, PlotRequest
from ensembles.columns.types import Label

_MOST_CLASSES = 40
_MOST_CURVES = 6
_NEEDS_CLASSES = "This plot needs classes; for regression, plot calibration or dependence."


def plot_confusion(plot: PlotRequest) -> Drawing:
    classes, report = _classes(plot), plot.evaluation
    counts = np.array(report.confusion)
    totals = counts.sum(axis=1, keepdims=True)
    kept = np.sort(np.argsort(-totals[:, 0], kind="stable")[:_MOST_CLASSES])
    shares = (counts / np.where(totals > 0, totals, 1))[np.ix_(kept, kept)]
    counts, labels = counts[np.ix_(kept, kept)], [classes[index] for index in kept]
    name = "Confusion" if len(kept) == len(classes) else f"The {len(kept)} commonest classes"

    def draw(figure: Figure) -> None:
        if len(kept) > 10:
            figure.set_size_inches(2 + 0.24 * len(kept), 1.6 + 0.2 * len(kept))
        axes = figure.add_subplot(xlabel="Predicted", ylabel="Actual")
        canvas.title(figure, name, report.source)
        colours = LinearSegmentedColormap.from_list("", ["white", GREEN])
        # The root makes rare mistakes visible.
        axes.imshow(shares**0.5, cmap=colours, vmin=0, vmax=1, aspect="auto", interpolation="none")
        # Many classes have more cells than can be read, or drawn quickly.
        for cell in np.argsort(-counts, axis=None, kind="stable")[:150]:
            actual, predicted = divmod(int(cell), len(kept))
            share, count = shares[actual, predicted], counts[actual, predicted]
            if count or len(kept) <= 5:
                label = number(count) + (f"\n{share:.1%}" if len(kept) <= 5 else "")
                style = {
                    "color": "white" if share > 0.45 else INK,
                    "size": 9 if len(kept) <= 10 else 6.5,
                }
                axes.text(
                    predicted, actual, label, style, ha="center", va="center", in_layout=False
                )
        canvas.label_categories(axes, "x", labels)
        canvas.label_categories(axes, "y", labels)

    return draw


def plot_roc(plot: PlotRequest) -> Drawing:
    classes, report, chosen = (
        _classes(plot),
        plot.evaluation,
        plot.class_index(),
    )
    curves = sorted(report.roc or [], key=lambda curve: curve.auc)
    if chosen is not None and len(classes) > 2:
        curves = [curve for curve in curves if curve.label == classes[chosen]]
    if not curves:
        raise InputError(
            "The validation rows have no row of the class, or only such rows; train on more rows."
        )
    name = (
        "ROC" if len(curves) <= _MOST_CURVES else f"ROC, the {_MOST_CURVES} hardest classes named"
    )

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(xlabel="False positive rate", ylabel="True positive rate")
        canvas.title(figure, name, report.source)
        _diagonal(axes, 0, 1, are_shares=True)
        lines = []
        for rank, curve in enumerate(curves[: 2 * _MOST_CLASSES]):
            is_named = rank < _MOST_CURVES
            colour = canvas.class_colour(rank) if is_named else FAINT
            rates = curve.false_positive_rate, curve.true_positive_rate
            lines += axes.plot(
                *rates, color=colour, linewidth=1 + is_named * 0.7, zorder=2 + is_named
            )
        labels = [f"{text(one.label, 24)}: AUC {one.auc:.3f}" for one in curves[:_MOST_CURVES]]
        axes.legend(lines[:_MOST_CURVES], labels, loc="lower right")

    return draw


def plot_calibration(plot: PlotRequest) -> Drawing:
    report, classes = plot.evaluation, plot.loaded.schema.classes
    predicted, observed, weight = np.array(
        [(one.predicted, one.observed, one.weight) for one in report.calibration]
    ).T
    if classes is None:
        across, up = f"Predicted {text(plot.loaded.schema.target)}", "Mean actual value"
    elif len(classes) == 2:
        across, up = (
            f"Predicted probability of {text(report.positive_class)}",
            "How often it was so",
        )
    else:
        across, up = "Probability of the predicted class", "How often it was right"
    low, high = (
        (0, 1) if classes else (np.min([predicted, observed]), np.max([predicted, observed]))
    )

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(xlabel=across, ylabel=up)
        canvas.title(figure, "Calibration", report.source)
        _diagonal(axes, low, high, are_shares=classes is not None)
        axes.plot(predicted, observed, color=GREEN)
        axes.scatter(predicted, observed, 12 + 110 * weight / weight.max(), GREEN, zorder=3)

    return draw


def plot_margins(plot: PlotRequest) -> Drawing:
    _classes(plot)
    if (margins := plot.diagnostics.margins) is None:
        raise ConflictError(NOT_VALIDATED)
    edges, shares = np.array(margins.histogram.edges), margins.histogram.shares
    wrong = margins.share_negative

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(ylabel="Share of rows", xlim=(-1.02, 1.02))
        canvas.title(figure, "Margins", margins.source)
        colours = np.where(edges[:-1] < 0, ORANGE, GREEN)
        bars = axes.bar(edges[:-1], shares, 0.9 * np.diff(edges), align="edge", color=colours)
        axes.set_xlabel("The true class's share of the vote, less its strongest rival's")
        axes.yaxis.set_major_formatter(percents())
        axes.grid(axis="y")
        labels = [f"Wrong: {wrong:.1%}", f"Right or tied: {1 - wrong:.1%}"]
        canvas.legend(figure, [bars[0], bars[-1]], labels)

    return draw


def _classes(plot: PlotRequest) -> list[Label]:
    if (classes := plot.loaded.schema.classes) is None:
        raise InputError(_NEEDS_CLASSES)
    return classes


def _diagonal(axes: Axes, low: float, high: float, are_shares: bool) -> None:
    axes.plot([low, high], [low, high], color=FAINT, linestyle="--", linewidth=1)
    axes.grid()
    axes.locator_params(nbins=6)
    if are_shares:
        axes.xaxis.set_major_formatter(percents())
        axes.yaxis.set_major_formatter(percents())
