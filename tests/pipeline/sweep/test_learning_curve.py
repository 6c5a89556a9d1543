"""Learning curves of real, small sweeps."""

from statistics import fmean, stdev

import pytest

from mpsim.pipeline.report.figures.learning_curve import learning_curve
from mpsim.pipeline.report.formats.page import Gallery, Table
from mpsim.pipeline.report.results import ReportData

pytestmark = pytest.mark.usefixtures("outbox_only")


def curve_of(lab, **keys):
    schedule = lab.run(lab.study(system="cosine", **keys))
    blocks = learning_curve(ReportData([schedule.manifest()], schedule.records).studies["study"])
    [table], [gallery] = ([block for block in blocks if isinstance(block, kind)] for kind in (Table, Gallery))
    return schedule, [list(map(str, row)) for row in table.rows], gallery.pictures[0]


def test_variants_that_differ_in_the_share_alone_make_a_line(lab):
    variants = {
        "full": {},
        "quarter": {"set": {"train.share": 0.25}},
        "line": {"set": {"cosine.scale": "line", "train.share": 0.75}},
        "half-line": {"set": {"cosine": {"scale": "line"}, "train": {"share": 0.5}}},
        "alone": {"set": {"cosine.inputs": ["pos"], "train.share": 0.5}},
    }
    schedule, rows, picture = curve_of(lab, variants=variants, seeds=[1, 2], metric="mse")
    assert [row[:3] for row in rows] == [
        ["full", "25%", "24"],
        ["full", "100%", "96"],
        ["line", "50%", "48"],
        ["line", "75%", "72"],
    ]
    scores = [schedule.records[job.id].result.metrics["test"]["mse"] for job in schedule.jobs[2:4]]
    assert stdev(scores) > 0
    assert rows[0][3] == f"{fmean(scores):.4f} ± {stdev(scores):.4f}"
    assert all(f"{text}</text>" in picture.svg for text in ("full", "line", "Training pairs", "24"))


@pytest.mark.usefixtures("blank_figures")
def test_a_grid_has_a_line_for_each_choice_of_its_other_settings(lab):
    grid = {"train.share": [1, 0.5], "cosine.scale": ["line", "curve"]}
    schedule, rows, _ = curve_of(lab, grid=grid, folds=2, seeds=[])
    sizes = {1: ["100%", "96"], 0.5: ["50%", "48"]}
    expected = [
        [f"scale = {one.point['cosine.scale']}", *sizes[one.point["train.share"]], f"{one.score:.4f}"]
        for one in schedule.candidates
    ]
    assert sorted(rows) == sorted(expected)
