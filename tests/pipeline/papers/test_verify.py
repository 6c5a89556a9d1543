import csv
import shutil
import subprocess

import numpy as np
import pytest
from made_up import record, results_of

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.papers import verify as module
from mpsim.pipeline.papers.published import FILE_NAME, Check, check_scores, summarise
from mpsim.pipeline.papers.verify import publish_scores, verify
from mpsim.pipeline.report.data_files import data_files
from mpsim.pipeline.report.exports import export_files, publish
from mpsim.pipeline.workspace.paths import Workspace


def runs(variant, *scores, task="sick", **more):
    settings = {"variant": variant}
    return [
        (variant, record(one, task, seed=seed, settings=settings, pairs=1400, **more))
        for seed, one in enumerate(scores)
    ]


THEIRS = {
    "tables": runs("full", 0.879, 0.880, 0.881) + runs("ablation-3", 0.869, 0.870, 0.871),
    "systems": runs("cosine-glove", 0.7, task="stsb"),
}


def reported(root, ran_here=(), **studies):
    workspace, joined = Workspace(root), results_of(**studies)
    publish(workspace.reports, dict([*export_files(joined), *data_files(joined)]))
    workspace.params.write_text("studies: [tables]")
    workspace.manifests.mkdir(exist_ok=True)
    for name in ran_here:
        shutil.copy(workspace.reports / "manifests" / f"{name}.json", workspace.manifests)
    return workspace


@pytest.fixture
def clone(tmp_path):
    publish_scores(reported(tmp_path, **THEIRS))
    return tmp_path


def row(text, *start):
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return next(cells[len(start) :] for cells in rows if tuple(cells[: len(start)]) == start)


def test_publishing_sums_up_the_main_test_metrics(clone):
    with (clone / "published.csv").open() as file:
        rows = [line[:-2] for line in csv.reader(file)]
    assert rows == [
        ["system", "task", "variant", "metric", "mean", "spread", "seeds"],
        ["mpcnn", "sick", "full", "pearson", "0.88", "0.001", "3"],
        ["mpcnn", "sick", "full", "spearman", "0.83", "0.001", "3"],
        ["mpcnn", "sick", "full", "mse", "0.12", "0.001", "3"],
        ["mpcnn", "sick", "ablation-3", "pearson", "0.87", "0.001", "3"],
        ["mpcnn", "stsb", "cosine-glove", "pearson", "0.7", "", "1"],
    ]


def repeated(*scores, variant="full", **more):
    return runs(variant, *scores, seconds=9, **more)


TABLES = repeated(0.881, 0.882, 0.883) + repeated(0.869, 0.87, 0.872, variant="ablation-3")
SYSTEMS = repeated(0.71, variant="cosine-glove", task="stsb")


@pytest.mark.slow
def test_the_command_fails_on_a_score_that_differs_and_passes_a_repeat(clone, mpsim):
    reported(clone, THEIRS, tables=TABLES, systems=SYSTEMS + runs("mine", 0.5, task="stsb"))
    text = mpsim("verify", cwd=clone).stdout
    # t(4 df, 99.6% for four scores at once) = 8.610, times 0.001 * sqrt(2/3)
    assert row(text, "SICK", "full", "Pearson's r") == [
        "0.8800 ± 0.0010",
        "0.8820 ± 0.0010",
        "+0.0020",
        "±0.0070",
        "yes",
    ]
    assert all(words in text for words in ("5 of 5 scores", "Left out: 1 score of"))

    reported(clone, THEIRS, tables=TABLES[:3] + repeated(0.859, 0.86, 0.861, variant="ablation-3"), systems=SYSTEMS)
    failed = subprocess.run(["mpsim", "verify"], cwd=clone, capture_output=True, text=True)
    assert row(failed.stdout.partition("Further off")[2], "SICK", "ablation-3")[-3:] == ["-0.0100", "±0.0070", "NO"]
    assert (failed.returncode, "Further off than seeds explain: 1 score." in failed.stderr) == (1, True)


@pytest.mark.parametrize(("score", "epochs", "passes"), [(0.62, 3, True), (0.5, 3, False), (0.62, 0, False)])
def test_one_seed_on_each_side_is_judged_by_the_size_of_the_test_set(clone, score, epochs, passes):
    systems = repeated(score, variant="cosine-glove", task="stsb", epochs=epochs)
    assert (verify(reported(clone, THEIRS, tables=TABLES, systems=systems)).problem is None) == passes


def test_exports_that_came_with_the_clone_count_as_missing(clone):
    with pytest.raises(UserError, match="no study has finished in this workspace"):
        verify(Workspace(clone))
    workspace = reported(clone, ["systems"], tables=runs("full", 0.5, 0.6), systems=SYSTEMS)
    text, problem = verify(workspace)
    compared, _, lacking = text.partition("Missing from your runs: 4 scores.")
    assert ("1 of 5" in compared, "SICK" in compared) == (True, False)
    assert row(lacking, "SICK") == ["full, ablation-3", "4"]
    assert "Missing: 4 scores" in problem
    assert verify(workspace, partial=True).problem is None


def test_an_optional_study_is_required_only_once_it_has_run(clone):
    text, problem = verify(reported(clone, ["tables"], tables=TABLES))
    assert (problem, "not required: 1 score of systems" in text) == (None, True)
    others = runs("mine", 0.5, task="stsb")
    assert "Missing: 1 score." in verify(reported(clone, THEIRS, tables=TABLES, systems=others)).problem


def test_a_file_of_an_earlier_release_gets_its_studies_from_the_results(clone):
    file = clone / FILE_NAME
    file.write_text("".join(f"{line.rpartition(',')[0]}\n" for line in file.read_text().splitlines()))
    assert verify(reported(clone, THEIRS, tables=TABLES, systems=SYSTEMS)).problem is None
    (clone / "manifests" / "tables.json").unlink()
    assert "Missing: 4 scores." in verify(Workspace(clone)).problem


@pytest.mark.parametrize(("score", "passes"), [(0.881, True), (0.7, False)])
def test_a_part_beside_a_clones_results_is_compared(clone, score, passes):
    part = results_of(tables=repeated(score), keys={"tables": {"part": True}})
    publish(apart := clone / "reports" / "parts" / "tables", dict([*export_files(part), *data_files(part)]))
    shutil.copytree(apart / "manifests", clone / "manifests", dirs_exist_ok=True)
    assert (verify(Workspace(clone), partial=True).problem is None) == passes
    assert "Missing: 1 score." in verify(Workspace(clone)).problem


def test_a_seed_that_scored_zero_widens_no_limit(clone):
    systems = repeated(0.7, 0.7, 0.0, variant="cosine-glove", task="stsb")
    text, problem = verify(reported(clone, THEIRS, tables=repeated(0.88, 0.881, 0.0) + TABLES[3:], systems=systems))
    assert row(text, "SICK", "full", "Pearson's r")[-3:] == ["-0.2930", "±0.0075", "NO"]
    assert row(text, "STS Benchmark", "cosine-glove")[-1] == "NO"
    assert "In 4 scores your seeds disagree" in text
    assert "4 scores" in problem


def test_a_run_that_diverged_fails_it(clone):
    tables = [*TABLES[:5], ("ablation-3", record(seed=2, outcome="diverged"))]
    assert "Failed or diverged: 1 run." in verify(reported(clone, ["tables"], tables=tables)).problem


def test_the_published_runs_do_not_check_themselves_after_an_import(clone):
    text, problem = verify(workspace := reported(clone, THEIRS, **THEIRS))
    assert (text.startswith("Nothing to compare"), "Left out: 5 scores" in text, problem) == (True, True, None)
    (clone / FILE_NAME).write_text((clone / FILE_NAME).read_text().replace("0.87,", "0.77,"))
    assert "1 score" in verify(workspace).problem


def test_a_workspace_without_the_file_takes_the_installed_one(clone, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(module, "PACKAGE_ROOT", clone)
    workspace = reported(tmp_path_factory.mktemp("own"), ["tables"], tables=repeated(0.88))
    assert row(verify(workspace).text, "SICK", "full", "Pearson's r")[-1] == "yes"


def test_the_sample_has_nothing_to_compare(clone):
    workspace = reported(clone, ["tables"], tables=runs("full", 0.5, corpus=CORPORA["sick"].sample_title))
    with pytest.raises(UserError, match="Nothing to compare: these runs are on the bundled sample"):
        verify(workspace)


def test_a_stale_report_and_a_damaged_file_are_refused_with_a_remedy(clone):
    workspace = reported(clone, ["tables"], tables=runs("full", 0.88, seconds=9))
    file = clone / "published.csv"
    file.write_text(file.read_text().replace("0.83", "high"))
    with pytest.raises(UserError, match=r"(?s)published.csv, line 3: mean.*--publish"):
        verify(workspace)
    with pytest.raises(UserError, match=r"lacks your latest run of 'tables'. Run `mpsim report`"):
        verify(reported(clone, **THEIRS))


@pytest.fixture(scope="module")
def committed():
    return summarise(PACKAGE_ROOT / "reports", lambda _: True)


def with_scores(summary, scores):
    spread = scores.std(ddof=1) if len(scores) > 1 else None
    return summary.model_copy(update={"mean": scores.mean(), "spread": spread, "seeds": len(scores)})


def standard_error(score):
    return Check(score, score)._assumed_spread / 2


def test_the_published_seeds_spread_by_less_than_the_standard_error_that_stands_in_for_them(committed):
    wider = {each.study for each in committed if each.seeds > 1 and each.spread >= standard_error(each)}
    assert wider == {"paper-recipe"}  # of which every score has several seeds


def test_seeds_as_unsteady_as_those_on_the_folds_do_not_fail_a_score_that_never_settled(committed):
    of_the_sgd = [each for each in committed if (each.task, each.study) == ("msrp", "paper-recipe")]
    unsettled = min(of_the_sgd, key=lambda each: each.spread)
    [check] = check_scores([with_scores(unsettled, np.array([0.34, 0.75, 0.67]))], committed)
    assert not check.outside


@pytest.mark.slow
@pytest.mark.parametrize("most_seeds", [None, 1], ids=["make reproduce", "make tables"])
def test_other_seeds_raise_a_false_alarm_in_under_one_whole_run_of_a_hundred(committed, most_seeds):
    random = np.random.default_rng(0)
    truth = [each for each in committed if each.study == "tables" or not most_seeds]

    def run(seeds=None):
        """A trained system of which one seed was published gets a standard error, more than any measured spread."""
        spreads = (each.spread or standard_error(each) * each.trained for each in truth)
        return [
            with_scores(each, random.normal(each.mean, spread, seeds or each.seeds))
            for each, spread in zip(truth, spreads, strict=True)
        ]

    alarms = [any(check.outside for check in check_scores(run(most_seeds), run())) for _ in range(1000)]
    print(f"False alarms: {np.mean(alarms):.2%}")
    assert np.mean(alarms) < 0.01


@pytest.mark.parametrize("seeds", [2, 3, 20])
def test_any_seed_of_zero_fails(committed, seeds):
    truth = [each for each in committed if each.seeds >= 3 and each.metric != "mse"]
    truth = [check.published for check in check_scores(truth, truth) if seeds <= 3 or not check.unsettled]
    broken = [with_scores(each, np.array([0, *[each.mean] * (seeds - 1)])) for each in truth]
    assert all(check.outside for check in check_scores(broken, truth))


def test_a_limit_that_any_score_keeps_to_passes_none(committed):
    lone = next(each for each in committed if each.trained and each.seeds == 1 and each.metric == "pearson")
    few, many = (Check(one, one) for one in (lone.model_copy(update={"units": units}) for units in (10, 10_000)))
    assert [(check.outside, check.has_verdict) for check in (many, few)] == [(False, True), (False, False)]
