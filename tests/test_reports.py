"""The committed results."""

import csv
import re
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.corpora.download import download
from mpsim.pipeline.data.corpora.spacy_model import model_folder, obtain_model
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.data.task_files import read_task
from mpsim.pipeline.embeddings.build import build_embedding
from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.papers.comparison import SystemsCompared
from mpsim.pipeline.papers.mpcnn import ways
from mpsim.pipeline.papers.mpcnn_findings import headline_table, verdicts_table
from mpsim.pipeline.papers.published import published_text, summarise
from mpsim.pipeline.report.changes import changes_of, effects_of
from mpsim.pipeline.report.exports import read_exports
from mpsim.pipeline.report.formats.page import Table
from mpsim.pipeline.report.formats.writers import as_markdown
from mpsim.pipeline.report.render import render
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.rerun import replan
from mpsim.pipeline.sweep.study import InlineStudy
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

REPORTS = PACKAGE_ROOT / "reports"
SEEDS = {"sick": 5, "msrvid": 10, "msrp": 8}
# Each test file, the lines before its pairs, and the column of its labels.
GOLD = {
    "sick": ("sick/SICK_test_annotated.txt", 1, 3),
    "msrvid": ("sts2012/test/STS.gs.MSRvid.txt", 0, 0),
    "msrp": ("msrp/msr_paraphrase_test.txt", 1, 0),
}
# Not mpsim's own, so that a mistake in those would show.
METRICS = {
    "Pearson's r": lambda ours, gold: pearsonr(ours, gold).statistic,
    "Spearman's ρ": lambda ours, gold: spearmanr(ours, gold).statistic,
    "MSE": lambda ours, gold: np.mean((ours - gold) ** 2),
    "Accuracy": lambda ours, gold: np.mean(ours == gold),
    "F1": lambda ours, gold: 2 * np.sum(ours * gold) / np.sum(ours + gold),
}


@pytest.fixture(scope="module")
def results():
    return read_exports(REPORTS, PAPERS)


def test_the_committed_tables_follow_from_the_committed_exports(results, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.report.figures.drawing._svg_and_pdf", lambda *_: ("", b""))
    files = render(results).files
    tables = {name: files[name] for name in files if name.endswith((".md", ".csv", ".tex"))}
    assert {"README.md", "results.csv", "tables.tex", "tables/systems.csv"} <= tables.keys()
    assert tables == {name: (REPORTS / name).read_bytes().decode() for name in tables}
    assert "missing" not in tables["README.md"]


def test_the_readme_has_the_headline_table_and_the_finding(results):
    three, readme = ways(results.studies["tables"]), (PACKAGE_ROOT / "README.md").read_text("utf-8")
    assert as_markdown([replace(headline_table(three), notes=(), sources=(), name="")]) in readme
    together = [str(cell) for row in verdicts_table(three, list(SEEDS)).rows for cell in row[1:]]
    assert not [cell for cell in together if cell in ("matters", "negligible") or "†" in cell]
    ours, sgd, added = ({task: way.ablations(task) for task in SEEDS} for way in three)
    layers = [way[task]["ablation-9"] for way in (ours, sgd) for task in ("sick", "msrvid")]
    assert [one.verdict for one in layers] == ["confirmed"] * 2 + ["not distinguishable"] * 2
    sentence = "costs {:.3f} of r on SICK and {:.3f} on MSRVID. With the paper's SGD it costs {:.3f} and {:.3f},"
    assert sentence.format(*(-fmean(one.by_seed) for one in layers)) in readme
    distances = [way["sick"]["ablation-6"] for way in (ours, sgd)]
    assert [one.verdict for one in distances] == ["confirmed"] * 2
    sentence = "costs {:.3f} of r with our optimiser and {:.3f} with the paper's SGD"
    assert sentence.format(*(-fmean(one.by_seed) for one in distances)) in readme
    assert {one.verdict for one in sgd["msrp"].values()} == {"not distinguishable"}
    ruled_out = sum(one.judgement.rules_out_quoted for task in SEEDS for one in ours[task].values())
    assert f"our optimiser alone rules out {ruled_out}." in readme
    for name in ("ablation-6", "ablation-7"):
        assert (ours["sick"][name].verdict, added["sick"][name].verdict) == ("confirmed", "negligible")


def test_a_make_target_runs_each_study_with_test_scores(results):
    targets = (PACKAGE_ROOT / "Makefile").read_text() + (PACKAGE_ROOT / "optional" / "dvc.yaml").read_text()
    swept = {*load_params(PACKAGE_ROOT / "params.yaml").studies}
    swept.update(word for line in targets.splitlines() if "mpsim sweep" in line for word in re.findall(r"[\w-]+", line))
    assert {name for name, study in results.studies.items() if study.trials.where(final=True)} <= swept


def test_the_readme_has_the_finding_of_the_factors(results):
    study, readme = results.studies["factors"], " ".join((PACKAGE_ROOT / "README.md").read_text("utf-8").split())
    assert max(abs(fmean(one.by_seed)) for task in study.tasks for one in effects_of(study, task)) < 0.005
    [simplest] = {each.simplest for each in study.factorials.values()}
    assert simplest == "+".join(study.manifest.factors)
    changes = {task: {one.variant: one for one in changes_of(study, task)} for task in study.tasks}
    worse = [name for name, one in changes["sick"].items() if one.verdict == "worse"]
    assert worse == ["no-distances", "no-horizontal", simplest]
    sick, msrvid = (-fmean(changes[task][simplest].by_seed) for task in ("sick", "msrvid"))
    full, small = (study.select("sick", name).cost for name in ("full", simplest))
    training = full("train_seconds") / small("train_seconds")
    scoring = small("scored_pairs_per_second") / full("scored_pairs_per_second")
    assert f"trains {training:.0f} times and scores {scoring:.0f} times as fast** and loses {sick:.3f} of r" in readme
    assert f"on MSRVID it loses {msrvid:.3f}." in readme


def test_the_readme_has_the_best_systems_scores(results):
    [table] = (block for block in SystemsCompared().overview(results) if isinstance(block, Table))
    columns = [table.header.index(name) for name in ("System", "SICK", "MSRP", "STS Benchmark")]
    header, *rows = ([line[column] for column in columns] for line in (table.header, *table.rows))
    best = [row for row in rows if row[0].startswith(("MP-CNN", "Cross-encoder"))]
    assert as_markdown([Table(header, best)]) in (PACKAGE_ROOT / "README.md").read_text("utf-8")


def test_the_published_scores_are_those_of_the_committed_results():
    assert (PACKAGE_ROOT / "published.csv").read_text("utf-8") == published_text(summarise(REPORTS, lambda _: True))


def test_the_committed_trials_on_an_encoder_count_as_finished_before_their_data_is_prepared(results, tmp_path):
    (tmp_path / "params.yaml").write_bytes((PACKAGE_ROOT / "params.yaml").read_bytes())
    (manifest,) = (each for each in results.manifests if each.study == "transformers")
    entries = [entry for entry in manifest.entries if entry.variant == "cross-encoder"]
    variants = {"cross-encoder": {}, "other": {"set": {"cross_encoder.head": "first_token"}}}
    keys = {"system": "cross_encoder", "tasks": [entry.task for entry in entries], "variants": variants}
    plan = Plan(Workspace(tmp_path), InlineStudy.of(keys, tmp_path))
    plan.recorded = {entry.trial_id: results.records[entry.trial_id] for entry in entries}
    assert len(entries) == 5
    assert [job.entry for job in plan.variant_jobs() if job.has_id] == entries


@pytest.mark.parametrize("study", ["tables", "paper-recipe", "additions"])
def test_all_26_configurations_have_their_tasks_seeds(results, study):
    seeds = dict.fromkeys(SEEDS, 3) if study == "paper-recipe" else SEEDS
    tables = results.studies[study]
    configurations = [(task, tables.select(task, variant)) for task in SEEDS for variant in tables.variants(task)]
    assert len(configurations) == 26
    assert all(len(trials.scores("test", trials.headline)) == seeds[task] for task, trials in configurations)


@pytest.mark.parametrize("task", GOLD)
def test_the_headline_figures_follow_from_the_predictions_and_the_gold_labels(results, mirror, task):
    file, header, column = GOLD[task]
    gold = np.array([float(line.split(b"\t")[column]) for line in (mirror / file).read_bytes().splitlines()[header:]])
    with (REPORTS / "predictions" / f"{task}.csv").open() as predictions:
        seeds = np.array(list(csv.reader(predictions))[1:], float).T

    rows = [
        list(map(str, row)) for row in headline_table(ways(results.studies["tables"])).rows if row[0] == task.upper()
    ]
    assert rows
    for _, metric, _, ours, *_ in rows:
        mean = fmean(METRICS[metric](seed, gold) for seed in seeds)
        assert ours.split()[0] == (f"{mean:.2%}" if task == "msrp" else f"{mean:.4f}")


@pytest.mark.parametrize("name", ["sick", "msrvid"])
def test_the_committed_trials_of_the_tables_keep_their_ids(results, mirror, tmp_path, name):
    params = load_params(PACKAGE_ROOT / "params.yaml")
    download(name, "public", tmp_path)
    readings, declared = read_task(name, params.tasks[name], tmp_path / name), params.tasks[name]
    tagger = model_folder(obtain_model())
    task = RawTask(name, "", readings, declared.range, declared.holdout, official=True).prepare(tagger)
    task = task.with_tables({"glove": build_embedding("glove", task.train, params.embeddings).table})
    (manifest,) = (each for each in results.manifests if each.study == "tables")
    trials = [results.records[entry.trial_id].trial for entry in manifest.entries if entry.task == name]
    assert len(trials) == 8 * SEEDS[name]
    assert [replan(find_system("mpcnn"), trial, task)[0].id for trial in trials] == [trial.id for trial in trials]
