"""Figures as small SVG files, in one style. Each has a white ground of its own, so it reads on a dark page too."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from xml.etree import ElementTree

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mpsim.pipeline.core.text import one_line

from ..formats.page import Picture
from ..tables.cells import size_text
from ..trials import Trials

BLUE, ORANGE, GREEN = "#2b6cb0", "#d9640f", "#2f855a"
GREY, SLATE, INK = "#a0aec0", "#66748a", "#1a202c"
Draw = Callable[[Figure], None]

_SIZE = (4.2, 3.1)  # inches: a phone holds one, and a desktop two
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "figure.titleweight": "bold",
    "font.size": 9,
    "grid.color": "#e8ecf1",
    "legend.columnspacing": 1,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "mpsim",
    "text.parse_math": False,
    "xtick.bottom": False,
    "xtick.major.size": 0,
    "ytick.left": False,
    "ytick.major.size": 0,
}
_FONTS = "-apple-system,Segoe UI,Roboto,Helvetica,Arial,sans-serif"
_GEOMETRY = ("d", "x", "y", "width", "height", "transform")


@dataclass(frozen=True)
class PlottedCurve:
    """A learning curve. `look` has matplotlib's keywords for the line, its `label` among them."""

    points: Sequence[dict[str, float]]
    look: dict[str, Any]


def picture(name: str, title: str, trials: Trials, draw: Draw, narrow: Draw | None = None) -> Picture:
    """A figure for a page. It may travel alone, so its title says if the `trials` ran on the sample."""
    title = shortened(title, 52 - 12 * trials.is_sample) + (" (sample only)" if trials.is_sample else "")
    return Picture(name, title, cache(lambda: _svg(title, draw)), (lambda: _svg(title, narrow)) if narrow else None)


def shortened(label: str, limit: int = 28) -> str:
    """A label cut in the middle, since long names tend to differ at their ends."""
    label = one_line(label)
    return label if len(label) <= limit else f"{label[: limit // 2]}…{label[1 - limit // 2 :]}"


def legend(figure: Figure, columns: int = 5) -> None:
    """One entry for each label, below all the panels."""
    panels = (panel.get_legend_handles_labels() for panel in figure.axes)
    marks = {label: mark for handles, labels in panels for mark, label in zip(handles, labels, strict=True)}
    if marks:
        figure.legend(marks.values(), marks.keys(), loc="outside lower center", ncols=columns)


def named_rows(panel: Axes, labels: Sequence[str]) -> None:
    """Label a panel's rows, with row 0 at the top."""
    panel.set_yticks(range(len(labels)), [shortened(label) for label in labels])
    panel.set_ylim(len(labels) - 0.4, -0.6)
    panel.spines["left"].set_visible(False)


def metric_axis(axis: Axis, metric: str, label: str) -> None:
    """Label and tick an axis in the units of the tables."""
    axis.set_label_text(label)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{float(size_text(metric, value)):zg}".replace("-", "−"))


def learning_curves(figure: Figure, curves: Sequence[PlottedCurve], key: str, label: str) -> None:
    panel = figure.subplots()
    for curve in curves:
        if points := [(point["epoch"], point[key]) for point in curve.points if key in point]:
            panel.plot(*zip(*points, strict=True), markevery=[-1], markersize=4, **curve.look)
    panel.set(xlabel="Epoch", ylabel=label)
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    panel.locator_params("y", nbins=5)
    panel.grid(axis="y")
    legend(figure)


def curve_keys(curves: Sequence[PlottedCurve], labels: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Those of the labelled quantities that some curve has."""
    recorded = {key for curve in curves for point in curve.points for key in point}
    return ((key, label) for key, label in labels.items() if key in recorded)


def _svg(title: str, draw: Draw) -> str:
    """The figure as SVG, the same whatever the user's matplotlibrc says."""
    file = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(_SIZE, layout="constrained")
        figure.suptitle(title)
        draw(figure)
        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return _compact(file.getvalue())


def _compact(svg: str) -> str:
    """The SVG at a third of its size: no empty groups, one list of fonts, and places to a tenth of a point."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag, element.tail = element.tag.rpartition("}")[2], None
        element.attrib = {key.rpartition("}")[2]: _trimmed(key, value) for key, value in element.items()}
        if element.tag not in ("text", "style"):
            element.text = None
    root[:] = _ungrouped(root)
    root.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "font-family": _FONTS}
    return ElementTree.tostring(root, "unicode") + "\n"


def _trimmed(key: str, value: str) -> str:
    if key in _GEOMETRY:
        rounded = re.sub(r"-?\d+\.\d+(?![\de])", lambda number: f"{round(float(number[0]), 1):zg}", value)
        return re.sub(r"^rotate\(-?0 [^)]*\)$", "", " ".join(rounded.split()))
    return re.sub(r"font-family: [^;]*;? ?|(?<=[:;]) ", "", value) if key == "style" else value


def _ungrouped(parent: ElementTree.Element) -> list[ElementTree.Element]:
    """The children, with each group that only carries a name replaced by its own."""
    children = []
    for child in parent:
        child[:] = _ungrouped(child)
        child.attrib = {key: value for key, value in child.items() if value}
        children += list(child) if child.tag == "g" and child.attrib.keys() <= {"id"} else [child]
    return children
