import csv
import io
import json
import re

import pytest
from made_up import record, results_of, scored, task

from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.report.render import render

pytestmark = pytest.mark.usefixtures("blank_figures")


def rendered(**studies):
    return render(results_of(**studies)).files


def run(variant, score, name="sick", **more):
    return variant, record(score, name, settings={"variant": variant, "score": score}, binary=name == "msrp", **more)


def section(page, title):
    return next(part for part in re.split("\n###? ", page) if part.startswith(title))


def row(text, start):
    lines = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return next(cells for cells in lines if cells[: len(start)] == start)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_our_row_stands_beside_the_quoted_ones_with_its_facts():
    page = rendered(tables=[run("full", 0.87), run("full", 0.89, seed=1), run("full", 0.775, "msrp")])["README.md"]
    sick, msrp = section(page, "Table 2"), section(page, "Table 1")
    assert row(sick, ["MP-CNN"]) == ["MP-CNN", "ours", "0.8800 ± 0.0141", "0.8300 ± 0.0141", "0.1200 ± 0.0141", "2"]
    assert row(sick, ["He, Gimpel and Lin (2015) MP-CNN"])[1:] == ["quoted", "0.8686", "0.8047", "0.2606", ""]
    for fact in ("test split", "over 2 seeds", "the sick corpus", "some vectors", "Adam, 3 epochs", "abc123def456"):
        assert fact in sick
    assert row(msrp, ["MP-CNN"])[2:] == ["77.50%", "82.50%", "1"]
    assert "1 seed, so small differences are noise" in msrp
    assert "Sample" not in page


def test_ablations_are_changes_paired_by_seed():
    lost = run("ablation-4", 0.1, seed=0)
    full = [run("full", 0.80), run("full", 0.90, seed=1), run("full", 0.78, "msrp")]
    ablated = [lost, run("ablation-4", 0.89, seed=1), run("ablation-1", 0.7675, "msrp")]
    table = section(rendered(tables=full + ablated, missing=[lost[1]])["README.md"], "Table 4")
    assert row(table, ["1", "1"])[3:] == ["-0.81", "-1.25", "NA", "NA", "NA", "NA"]
    assert row(table, ["2", "4"])[3:] == ["-0.58", "missing", "-0.0112", "missing", "+0.0001", "-0.0100 (1 of 2 seeds)"]


@pytest.mark.parametrize("outcome", ["missing", "pruned", "diverged", "out_of_memory"])
def test_a_run_that_did_not_finish_never_shows_as_a_number(outcome):
    variant, full = run("full", 0.8, outcome=outcome.replace("missing", "finished"))
    files = rendered(tables=[(variant, full), run("ablation-3", 0.7)], missing=[full] if outcome == "missing" else [])
    assert row(section(files["README.md"], "Table 2"), ["MP-CNN"])[2:] == [*[outcome.replace("_", " ")] * 3, "0"]
    assert row(section(files["README.md"], "Table 3"), ["MP-CNN"])[2:] == ["missing", "0"]
    assert row(section(files["README.md"], "Table 4"), ["2", "3"])[-1] == "missing"
    assert {line["variant"] for line in rows(files["results.csv"])} == {"ablation-3"}
    assert "predictions/sick.csv" not in files


def test_results_and_predictions_keep_the_contract():
    sick = [run("full", 0.81, seed=2), run("full", 0.82, seed=1)]
    files = rendered(tables=[*sick, run("full", 0.75, "msrp")], faithful=[run("full", 0.5, seed=3)])
    assert files["results.csv"].startswith("system,task,variant,seed,split,metric,value,trial_id,")
    tested = [line for line in rows(files["results.csv"]) if (line["split"], line["metric"]) == ("test", "pearson")]
    assert [(line["variant"], line["seed"], line["value"]) for line in tested] == [
        ("full", "2", "0.81"),
        ("full", "1", "0.82"),
        ("faithful/full", "3", "0.5"),
    ]
    assert tested[0]["trial_id"] == sick[0][1].trial.id
    assert files["predictions/sick.csv"] == "seed_1,seed_2\n0.2,0.2\n0.45,0.45\n0.7,0.7\n"
    assert files["predictions/msrp.csv"] == "seed_0\n0\n1\n1\n"  # the run's own threshold is 0.4
    assert json.loads(files["metrics.json"])["tables"]["sick"]["test_pearson"] == 0.815


def test_a_trial_that_several_studies_list_has_its_rows_once_and_full_means_one_thing():
    full, twin = run("full", 0.81), run("twin-ours-glove", 0.6, system="twin_rnn")
    files = rendered(
        tables=[full, run("full", 0.9, "msrvid")],
        systems=[full, twin, run("full", 0.5, "msrvid"), run("full", 0.79, "stsb")],
        another=[("again", twin[1])],
        **{"paper-recipe": [run("paper-recipe", 0.85, "msrvid")]},
    )
    tested = [line for line in rows(files["results.csv"]) if (line["split"], line["metric"]) == ("test", "pearson")]
    assert sorted((line["system"], line["task"], line["variant"], line["value"]) for line in tested) == [
        ("mpcnn", "msrvid", "full", "0.9"),
        ("mpcnn", "msrvid", "paper-recipe", "0.85"),
        ("mpcnn", "msrvid", "systems/full", "0.5"),
        ("mpcnn", "sick", "full", "0.81"),
        ("mpcnn", "stsb", "full", "0.79"),
        ("twin_rnn", "sick", "twin-ours-glove", "0.6"),
    ]
    assert "predictions/stsb.csv" in files


def test_tracks_are_tasks_in_the_results_and_the_predictions():
    tracked = task("sts2017", 30, tracks=["4a", "5"])
    full = scored(tracked, "full")
    files = rendered(tasks=[tracked], systems=[("full", full)])
    found = {line["task"]: line for line in rows(files["results.csv"]) if line["metric"] == "pearson"}
    assert {name: (line["split"], float(line["value"])) for name, line in found.items()} == {
        f"sts2017{track}": ("test", full.result.metrics[f"test{track}"]["pearson"]) for track in ("", "-4a", "-5")
    }
    for name, part in {"sts2017": slice(60), "sts2017-4a": slice(30), "sts2017-5": slice(30, 60)}.items():
        written = [float(line["seed_1"]) for line in rows(files[f"predictions/{name}.csv"])]
        assert written == full.result.predictions["test"][part]


def test_another_study_gets_the_same_tables_and_never_stands_in_for_the_main_one():
    files = rendered(faithful=[run("full", 0.86), run("ablation-9", 0.85), run("wider", 0.87)])
    page = files["studies/faithful/README.md"]
    assert row(section(page, "Table 2"), ["MP-CNN"])[2] == "0.8600"
    assert row(section(page, "Table 4"), ["4", "9"])[3:] == ["-0.0288", "-0.0100"]
    assert row(section(page, "Variants on SICK"), ["wider"])[-1] == "+0.0100"
    assert "Table 1" not in page
    assert "(studies/faithful/README.md)" in files["README.md"]
    assert "predictions/sick.csv" not in files


def test_each_baseline_is_drawn_once_whatever_its_name():
    ours, other = run("full", 0.86), run("full", 0.85)
    files = rendered(a=[ours], b=[ours], c=[other])
    assert [f"studies/{name}/figures/sick-train_loss.svg" in files for name in "abc"] == [True, False, True]


@pytest.mark.parametrize(("study", "path"), [("tables", "README.md"), ("mine", "studies/mine/README.md")])
def test_an_own_binary_task_gets_results_and_ablations(study, path):
    runs = [
        (name, record(score, "tickets", binary=True, settings={"variant": name}))
        for name, score in [("ablation-3", 0.7), ("full", 0.72)]
    ]
    files = rendered(**{study: runs})
    results = section(files[path], "Results on tickets")
    assert row(results, ["Model"]) == ["Model", "Accuracy", "F1", "ROC-AUC", "PR-AUC"]
    assert row(results, ["full"])[1:] == ["72.00%", "77.00%", "0.9000", "0.8500"]
    assert row(results, ["Always the majority class"])[1] == "60.00%"
    assert (
        row(section(files[path], "Ablations on tickets"), ["ablation-3 (removed: Per-dimension filters)"])[-1]
        == "-2.00"
    )
    assert "Table 1" not in files[path]
    assert "predictions/tickets.csv" in files


def test_a_task_without_test_pairs_says_that_it_shows_dev_scores():
    assert "On the dev split" in rendered(tables=[run("full", 0.8, "mine", final=False)])["README.md"]


def test_every_table_of_the_sample_says_so():
    runs = [run("full", 0.5, name, corpus=CORPORA[name].sample_title) for name in ("msrp", "sick", "msrvid")]
    page = rendered(tables=runs)["README.md"]
    assert all("not comparable" in section(page, f"Table {number}") for number in (1, 2, 3, 4))
    for corpus in (CORPORA["sick"].title, "my_sample.csv"):
        assert "not comparable" not in rendered(tables=[run("full", 0.5, corpus=corpus)])["README.md"]


def test_names_stay_text():
    name, variant = "../=<b>a|b", "=SUM(1)\n[x](y) *z*"
    files = rendered(tables=[run("full", 0.8, name), run(variant, 0.7, name)])
    assert r"Results on ../=\<b\>a\|b" in files["README.md"]
    assert r"| =SUM(1) \[x\](y) \*z\* " in files["README.md"]
    assert rows(files["results.csv"])[-1]["variant"] == "'=SUM(1) [x](y) *z*"
    assert all(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", path) for path in files)


def test_large_studies_are_exported_in_small_files():
    files = rendered(tables=[run(f"v{number}", 0.8, seed=seed, pairs=5000) for number in range(8) for seed in range(3)])
    parts = [text for path, text in files.items() if path.startswith("records/")]
    assert sum(text.count("\n") for text in parts) == 24
    assert max(map(len, parts)) <= 500_000 < sum(map(len, parts))
