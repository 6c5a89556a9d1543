"""A study that sets users' own systems beside a built-in one."""

import csv
import html
import io
import math
from dataclasses import replace
from statistics import fmean

import pytest
from made_up import SGD, entry, manifest, results_of, scored, task

from mpsim.pipeline.core.text import markdown_text
from mpsim.pipeline.report.formats.latex import latex_text
from mpsim.pipeline.report.frames import study_frames
from mpsim.pipeline.report.render import render
from mpsim.pipeline.report.results import ReportData

SICK = task("sick")
ODD = "=my_<b>|idea*"
# By variant: its system, its settings, and the error of its predictions.
OWN = {
    ODD: ("my idea.py", {"overlap": {"n": 2}}, 0.9),
    "ablation-3": ("../x/$b_1.py", {"train": {"steps": 5}, "seed": 9}, 0.2),
    "not derived": ("bare.py", {}, 0.5),
}


def own(variant, seed):
    system, settings, error = OWN[variant]
    one = scored(SICK, variant, seed, error=error, system=system)
    trial, result = one.trial.model_copy(update={"settings": settings}), one.result.model_copy(update={"curve": []})
    return one.model_copy(update={"trial": trial, "result": result})


def runs(baseline, seeds=(1, 2, 3)):
    built_in = [(baseline, scored(SICK, baseline, seed)) for seed in seeds]
    return built_in + [(variant, own(variant, seed)) for variant in OWN for seed in seeds]


def frame_of(listed, tasks, **more):
    study = manifest("ideas", [entry(one, variant) for variant, one in listed], **more)
    results = ReportData([study], {one.trial.id: one for _, one in listed}).with_labels(tasks)
    return study_frames(results.studies["ideas"])[0]


@pytest.mark.parametrize("baseline", ["full", "mpcnn"])
def test_they_get_results_and_verdicts_and_their_names_stay_text(baseline):
    files = render(results_of([SICK], ideas=runs(baseline))).files
    page, tex = files["studies/ideas/README.md"], files["studies/ideas/tables/changes-sick.tex"]
    rows = list(csv.DictReader(io.StringIO(files["studies/ideas/tables/changes-sick.csv"])))
    assert [(row["Variant"], row["Verdict"]) for row in rows] == [
        (baseline, ""),
        (f"'{ODD}", "worse"),
        ("ablation-3", "better"),
        ("not derived", "not distinguishable"),
    ]
    assert all(
        words in page for words in ("## Results on SICK", "Training: Adam, 3 epochs for mpcnn.", markdown_text(ODD))
    )
    assert not any(words in page for words in ("Table 2", "Quoted", "Not derived", "Ours"))
    assert latex_text(ODD) in tex
    assert html.escape(ODD) in files["studies/ideas/figures/changes.svg"]
    assert "ours" not in files["studies/ideas/figures/changes.svg"]
    assert f"my idea.py,sick,'{ODD},1,test,pearson" in files["results.csv"]


@pytest.mark.usefixtures("blank_figures")
def test_a_study_of_own_systems_alone_needs_no_recipe():
    files = render(results_of([SICK], ideas=runs("full")[3:])).files
    assert "Training:" not in files["studies/ideas/README.md"]
    assert f"<td>{html.escape(ODD)}</td>" in files["index.html"]


def test_the_changes_come_as_a_frame():
    listed = runs("mpcnn")
    frame = frame_of(listed, {"sick": SICK})
    assert list(frame) == ["task", "variant", "metric", "mean", "change", "interval", "p", "verdict", "seeds_needed"]
    assert frame.variant.tolist() == list(OWN)
    assert frame.verdict.tolist() == ["worse", "better", "not distinguishable"]
    before, after = (fmean(one.result.metrics["test"]["pearson"] for _, one in listed[at : at + 3]) for at in (0, 3))
    first = frame.iloc[0]
    assert (first["mean"], first.change, fmean(first.interval)) == pytest.approx(
        (after, after - before, after - before)
    )
    assert (first.task, first.metric, first.p < 0.05, first.interval[1] < 0) == ("sick", "pearson", True, True)
    assert frame_of(listed, {"sick": SICK}, baseline=ODD).verdict.tolist() == ["better"] * 3
    assert frame.seeds_needed.isna().tolist() == [True, True, False]


def test_a_study_sets_its_own_margin():
    listed = runs("mpcnn")
    assert frame_of(listed, {"sick": SICK}, margin={"pearson": 0.05}).verdict.tolist() == [
        "worse",
        "better",
        "negligible",
    ]
    assert frame_of(listed, {"sick": SICK}, margin={"accuracy": 0.05}).verdict.iloc[2] == "not distinguishable"


def test_the_frame_says_why_a_change_has_no_interval_and_is_empty_for_a_search():
    frame = frame_of(runs("mpcnn", seeds=[1]), {"sick": SICK})
    assert (set(frame.verdict), frame.p.isna().all(), frame.change.notna().all()) == ({"too few seeds"}, True, True)
    assert set(frame_of(runs("mpcnn"), {}).verdict) == {"not derived"}
    assert frame_of(runs("mpcnn"), {}, kind="search").shape == (0, 9)


def test_the_notes_count_the_seeds_of_each_variant():
    def with_longer_n(one):
        return one.model_copy(update={"trial": one.trial.model_copy(update={"settings": {"overlap": {"n": 3}}})})

    longer = [("longer", with_longer_n(own(ODD, seed))) for seed in (1, 2, 3, 4)]
    report = render(results_of([SICK], ideas=runs("mpcnn")[:6] + longer))
    table = report.files["studies/ideas/tables/changes-sick.csv"]
    assert "over 3 to 4 seeds" in table


def without_effect(listed, baseline):
    """The baseline's results under other settings."""
    settings = {"unused": 1}
    return [
        ("no effect", one.model_copy(update={"trial": one.trial.model_copy(update={"settings": settings})}))
        for variant, one in listed
        if variant == baseline
    ]


@pytest.mark.parametrize("seeds", [(1,), (1, 2, 3)])
@pytest.mark.usefixtures("blank_figures")
def test_a_setting_that_changes_nothing_is_identical_to_the_baseline(seeds):
    listed = runs("mpcnn", seeds)
    listed += without_effect(listed, "mpcnn")
    row = frame_of(listed, {"sick": SICK}).set_index("variant").loc["no effect"]
    assert (row.verdict, row.change, math.isnan(row.seeds_needed)) == ("identical to the baseline", 0, True)
    table = render(results_of([SICK], ideas=listed)).files["studies/ideas/tables/changes-sick.csv"]
    *_, last = csv.DictReader(io.StringIO(table))
    assert (last["Verdict"], last["Seeds needed"]) == ("identical to the baseline", "–")


def test_an_identical_variant_narrows_no_other_interval():
    listed = runs("mpcnn")[:6]
    alone, beside = (frame_of(each, {"sick": SICK}) for each in (listed, listed + without_effect(listed, "mpcnn")))
    assert beside.interval[0] == alone.interval[0]


def changed(one, **changes):
    return one.model_copy(update={"trial": one.trial.model_copy(update=changes)})


@pytest.mark.parametrize("changes", [{"code": "4444"}, {"inputs": {"train": "other", "test": "pairs"}}])
@pytest.mark.usefixtures("blank_figures")
def test_a_table_across_studies_has_one_version_of_each_system_and_task(changes):
    first, second = scored(SICK, "full"), changed(scored(SICK, "mpcnn-encoder", error=0.2), **changes)
    score = f"{second.result.metrics['test']['pearson']:.4f}"
    files = render(results_of([SICK], systems=[("full", first)], transformers=[("mpcnn-encoder", second)])).files
    assert (score in files["tables/systems.csv"], score in files["studies/transformers/README.md"]) == (False, True)
    assert all(words in files["tables/systems.csv"] for words in ("other version", "Code: mpcnn 3333."))


@pytest.mark.usefixtures("blank_figures")
def test_of_two_versions_the_table_keeps_the_one_that_is_not_edited_since():
    old, new = scored(SICK, "a", system="mine.py"), changed(scored(SICK, "b", system="mine.py"), code="4444")
    results = replace(results_of([SICK], systems=[("a", old)], transformers=[("b", new)]), edited=frozenset(["3333"]))
    assert "Code: mine.py 4444." in render(results).files["tables/systems.csv"]


@pytest.mark.usefixtures("blank_figures")
def test_a_papers_table_borrows_no_row_of_other_code():
    own, borrowed = scored(task("msrvid"), "full"), scored(task("msrvid"), "paper-recipe", settings=SGD)
    studies = {"tables": [("full", own)], "paper-recipe": [("paper-recipe", changed(borrowed, code="4444"))]}
    table = render(results_of(**studies)).files["tables/table-3-msrvid.csv"]
    assert "the paper's SGD\",ours,other version,0" in table
