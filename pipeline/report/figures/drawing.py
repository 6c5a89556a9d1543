"""Figures as SVG and PDF files, in one style. Each has a white ground of its own, so it reads on a dark page too."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mpsim.pipeline.core.text import one_line

from ..formats.page import Picture
from ..tables.cells import size_text
from ..trials import Trials
from .fonts import use_small_fonts

BLUE, ORANGE, GREEN = "#2b6cb0", "#d9640f", "#2f855a"
GREY, SLATE, INK = "#a0aec0", "#66748a", "#1a202c"

_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.figsize": (4.2, 3.1),  # inches: a phone holds one, and a desktop two
    "figure.titlesize": 10,
    "figure.titleweight": "bold",
    "font.sans-serif": ["DejaVu Sans"],  # which comes with matplotlib; the SVG repeats this list for each text
    "font.size": 9,
    "grid.color": "#e8ecf1",
    "legend.columnspacing": 1,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "pdf.fonttype": 42,  # TrueType, since many publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "mpsim",
    "text.parse_math": False,
    "xtick.bottom": False,
    "xtick.major.size": 0,
    "ytick.left": False,
    "ytick.major.size": 0,
}


class Curve(NamedTuple):
    """A learning curve. `look` has matplotlib's keywords for the line, its `label` among them."""

    epochs: Sequence[dict[str, float]]
    look: dict[str, Any]

    def has(self, key: str) -> bool:
        return any(key in epoch for epoch in self.epochs)


def picture(name: str, title: str, trials: Trials, draw: Callable[..., None], *arguments: object) -> Picture:
    """What `draw(figure, *arguments)` draws. It may travel alone, so its title says if the trials ran on the sample."""
    title = f"{shortened(title, 40)} (sample only)" if trials.is_sample else shortened(title, 52)
    return Picture(name, title, *_svg_and_pdf(title, lambda figure: draw(figure, *arguments)))


def shortened(label: str, limit: int = 28) -> str:
    """A label cut in the middle, since long names tend to differ at their ends."""
    label = one_line(label)
    return label if len(label) <= limit else f"{label[: limit // 2]}…{label[1 - limit // 2 :]}"


def legend(figure: Figure, columns: int = 5) -> None:
    """Add one entry for each label, below all the panels."""
    panels = (panel.get_legend_handles_labels() for panel in figure.axes)
    marks = {label: mark for handles, labels in panels for mark, label in zip(handles, labels, strict=True)}
    if marks:
        figure.legend(marks.values(), marks.keys(), loc="outside lower center", ncols=columns)


def named_rows(panel: Axes, labels: Sequence[str]) -> None:
    """Label a panel's rows, with row 0 at the top."""
    panel.set_yticks(range(len(labels)), labels)
    panel.set_ylim(len(labels) - 0.4, -0.6)
    panel.spines["left"].set_visible(False)


def metric_axis(axis: Axis, metric: str, label: str) -> None:
    """Label and tick an axis in the units of the tables."""
    axis.set_label_text(label)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{float(size_text(metric, value)):zg}".replace("-", "−"))


def learning_curves(figure: Figure, curves: Sequence[Curve], key: str, label: str) -> None:
    panel = figure.subplots()
    for curve in curves:
        points = [(epoch["epoch"], epoch[key]) for epoch in curve.epochs if key in epoch]
        if points:
            panel.plot(*zip(*points, strict=True), markevery=[-1], markersize=4, **curve.look)
    panel.set(xlabel="Epoch", ylabel=label)
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    panel.locator_params("y", nbins=5)
    panel.grid(axis="y")
    legend(figure)


def _svg_and_pdf(title: str, draw: Callable[[Figure], None]) -> tuple[str, bytes]:
    """The figure's files, the same on any day and whatever the user's matplotlibrc says."""
    svg, pdf = io.StringIO(), io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(layout="constrained")
        figure.suptitle(title)
        draw(figure)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        figure.set_layout_engine(None)  # the SVG's layout stands
        use_small_fonts(figure)
        figure.savefig(pdf, format="pdf", metadata=dict.fromkeys(["Creator", "CreationDate", "Producer"]))
    return svg.getvalue(), pdf.getvalue()
