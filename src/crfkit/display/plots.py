"""Line plots, by Matplotlib, as images inside the HTML. They hold only numbers and our own words."""

import io
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from crfkit.display.markup import Html, element

_BLUE, _ORANGE, _GREY = "#2166ac", "#b85c00", "#8a94a0"
_FEWEST_WITHOUT_DOTS = 30
_STYLE = {
    "axes.edgecolor": _GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e9ed",
    "svg.hashsalt": "crfkit",  # so that the same plot has the same bytes
}


def _image(draw: Callable[[Any], None], description: str) -> Html:
    """The user's own settings, such as TeX for all text, are set aside. Nothing touches pyplot or a screen."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(5.4, 3.2), layout="constrained")
        axes = figure.add_subplot()
        axes.grid()
        draw(axes)
        FigureCanvasSVG(figure).print_figure(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return element("img", src=f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}", alt=description)


def training_plot(history: Mapping[str, Sequence[float]]) -> Html:
    steps, losses = history["iteration"], history["loss"]
    marker = "." if len(steps) < _FEWEST_WITHOUT_DOTS else None

    def draw(axes: Any) -> None:
        axes.plot(steps, losses, color=_BLUE, marker=marker)
        if max(losses) > 30 * min(losses) > 0:
            axes.set_yscale("log")
            axes.minorticks_off()
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.set_xlabel("iteration")
        axes.set_ylabel("loss", color=_BLUE)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if "dev_score" in history:
            right = axes.twinx()
            right.plot(steps, history["dev_score"], color=_ORANGE, marker=marker)
            right.set_ylabel("development score", color=_ORANGE)
            right.yaxis.set_major_formatter(PercentFormatter(1))

    return _image(draw, f"The loss goes from {losses[0]:,.6g} to {losses[-1]:,.6g} by iteration {steps[-1]:,.0f}")


def calibration_plot(confidences: Sequence[float], accuracies: Sequence[float], counts: Sequence[int]) -> Html:
    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
        axes.plot(confidences, accuracies, color=_BLUE, linewidth=1)
        sizes = [12 + 200 * (count / max(counts)) ** 0.5 for count in counts]
        axes.scatter(confidences, accuracies, sizes, color=_BLUE, edgecolor="white", zorder=3, clip_on=False)
        axes.set(xlabel="probability of the predicted label", ylabel="share that is right")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))

    return _image(draw, "The share of tokens that are right, against the probability that the model gives them")
