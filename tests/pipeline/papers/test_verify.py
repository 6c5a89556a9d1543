import csv
import shutil

import numpy as np
import pytest
from made_up import record, results_of

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.papers import verify as module
from mpsim.pipeline.papers.check import Check, check_scores
from mpsim.pipeline.papers.published import FILE_NAME, Summary, read_published
from mpsim.pipeline.papers.verify import publish_scores, verify
from mpsim.pipeline.report.exports import export_files
from mpsim.pipeline.report.folder import publish
from mpsim.pipeline.report.formats.data_files import data_files
from mpsim.pipeline.workspace.paths import Workspace


def runs(variant, *scores, task="sick", **more):
    settings = {"variant": variant}
    return [(variant, record(one, task, seed=seed, settings=settings, **more)) for seed, one in enumerate(scores)]


THEIRS = {
    "tables": runs("full", 0.879, 0.880, 0.881) + runs("ablation-3", 0.869, 0.870, 0.871),
    "systems": runs("cosine-glove", 0.7, task="stsb"),
}


def reported(root, ran_here=(), **studies):
    workspace, joined = Workspace(root), results_of(**studies)
    publish(workspace.reports, dict([*export_files(joined), *data_files(joined)]))
    workspace.params.write_text("")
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
        rows = [line[:-1] for line in csv.reader(file)]
    assert rows == [
        ["system", "task", "variant", "metric", "mean", "spread", "seeds"],
        ["mpcnn", "sick", "full", "pearson", "0.88", "0.001", "3"],
        ["mpcnn", "sick", "full", "spearman", "0.83", "0.001", "3"],
        ["mpcnn", "sick", "full", "mse", "0.12", "0.001", "3"],
        ["mpcnn", "sick", "ablation-3", "pearson", "0.87", "0.001", "3"],
        ["mpcnn", "stsb", "cosine-glove", "pearson", "0.7", "", "1"],
    ]


@pytest.mark.slow
def test_a_repeat_is_judged_by_the_spread_and_one_seed_is_not_judged(clone, mpsim):
    tables = runs("full", 0.881, 0.882, 0.883, seconds=9) + runs("ablation-3", 0.859, 0.86, 0.861, seconds=9)
    systems = runs("cosine-glove", 0.6, task="stsb", seconds=9) + runs("mine", 0.5, task="stsb")
    reported(clone, THEIRS, tables=tables, systems=systems)
    text = mpsim("verify", cwd=clone).stdout
    # t(4 df, 95% for four scores at once) = 4.315, times 0.001 * sqrt(2/3)
    assert row(text, "SICK", "full", "Pearson's r") == [
        "0.8800 ± 0.0010",
        "0.8820 ± 0.0010",
        "+0.0020",
        "±0.0035",
        "yes",
    ]
    assert row(text.partition("Further off")[2], "SICK", "ablation-3")[-3:] == ["-0.0100", "±0.0035", "NO"]
    assert row(text, "STS Benchmark", "cosine-glove")[-3:] == ["-0.1000", "–", "–"]
    assert "3 of 4 scores" in text
    assert "Left out: 1 score of" in text


def test_exports_that_came_with_the_clone_are_never_compared(clone):
    assert "no study has finished in this workspace" in verify(Workspace(clone))
    others = THEIRS | {"tables": runs("full", 0.5, 0.6), "systems": runs("cosine-glove", 0.7, task="stsb", seconds=9)}
    text = verify(reported(clone, ["systems"], **others))
    compared, _, lacking = text.partition("Not checked: 4 published scores that your runs lack.")
    assert "1 of 5" in compared
    assert "SICK" not in compared
    assert row(lacking, "SICK") == ["full, ablation-3", "4"]


def test_a_seed_that_scored_zero_widens_no_limit_and_one_that_diverged_is_named(clone):
    tables = runs("full", 0.88, 0.881, 0.0, seconds=9) + runs("ablation-3", 0.87, 0.871, seconds=9)
    tables.append(("ablation-3", record(seed=2, outcome="diverged")))
    systems = runs("cosine-glove", 0.7, 0.7, 0.0, task="stsb", seconds=9)
    text = verify(reported(clone, THEIRS, tables=tables, systems=systems))
    assert row(text, "SICK", "full", "Pearson's r")[-3:] == ["-0.2930", "±0.0038", "NO"]
    assert row(text, "STS Benchmark", "cosine-glove")[-2:] == ["–", "NO"]
    assert "In 4 scores your seeds disagree" in text
    assert "1 run of yours that failed or diverged" in text
    assert "Not checked" not in text


def test_the_published_runs_do_not_check_themselves_after_an_import(clone):
    text = verify(reported(clone, THEIRS, **THEIRS))
    assert text.startswith("Nothing to compare")
    assert "Left out: 7 runs" in text


def test_a_workspace_without_the_file_takes_the_installed_one(clone, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(module, "PACKAGE_ROOT", clone)
    workspace = reported(tmp_path_factory.mktemp("own"), ["tables"], tables=runs("full", 0.88, seconds=9))
    assert row(verify(workspace), "SICK", "full", "Pearson's r")[-2:] == ["±0.0088", "yes"]


def test_the_sample_has_nothing_to_compare(clone):
    workspace = reported(clone, ["tables"], tables=runs("full", 0.5, corpus=CORPORA["sick"].sample_title))
    assert "Nothing to compare: these runs are on the bundled sample" in verify(workspace)


def test_a_stale_report_and_a_damaged_file_are_refused_with_a_remedy(clone):
    workspace = reported(clone, ["tables"], tables=runs("full", 0.88, seconds=9))
    file = clone / "published.csv"
    file.write_text(file.read_text().replace("0.83", "high"))
    with pytest.raises(UserError, match=r"(?s)published.csv, line 3: mean.*--publish"):
        verify(workspace)
    with pytest.raises(UserError, match=r"lacks your latest run of 'tables'. Run `mpsim report`"):
        verify(reported(clone, **THEIRS))


@pytest.mark.parametrize("seeds", [1, 3])
def test_seeds_alone_pass_the_limit_once_in_a_hundred_among_five_scores(seeds):
    def summary(scores):
        spread = scores.std(ddof=1) if len(scores) > 1 else None
        names = dict.fromkeys(["system", "task", "variant", "metric", "runs"], "")
        return Summary(mean=scores.mean(), spread=spread, seeds=len(scores), **names)

    draws = np.random.default_rng(0).normal(0.8, 0.01, (4000, 3 + seeds))
    assert 0.006 < np.mean([Check(summary(draw[3:]), summary(draw[:3]), 5).outside for draw in draws]) < 0.014


def with_scores(summary, scores):
    return summary.model_copy(update={"mean": scores.mean(), "spread": scores.std(ddof=1), "seeds": len(scores)})


def test_on_the_published_scores_other_seeds_pass_and_any_seed_of_zero_fails():
    random, truth = np.random.default_rng(0), read_published(PACKAGE_ROOT / FILE_NAME)
    truth = [summary for summary in truth if summary.seeds >= 3]

    def reproduction():
        return [with_scores(each, random.normal(each.mean, each.spread, each.seeds)) for each in truth]

    alarms = [any(check.outside for check in check_scores(reproduction(), reproduction())) for _ in range(4000)]
    assert np.mean(alarms) < 0.08  # the rate is 7%, so it takes this many draws to tell
    for seeds in (2, 3, 20):
        broken = [with_scores(each, np.array([0, *[each.mean] * (seeds - 1)])) for each in truth]
        assert all(check.outside for check in check_scores(broken, truth) if check.ours.metric != "mse")


def test_a_limit_that_any_score_keeps_to_passes_none():
    published = Summary(mean=0.8, seeds=1, **dict.fromkeys(["system", "task", "variant", "metric", "runs"], ""))
    steady, loose = (Check(with_scores(published, np.array([0.8, 0.8, last])), published) for last in (0.79, 0.65))
    assert [(check.outside, check.has_verdict) for check in (steady, loose)] == [(False, True), (False, False)]
