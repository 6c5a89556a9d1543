"""Effects of factors, the simplest combination, and verdicts on other metrics and on tracks, from made-up runs."""

import csv
import io
import re
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from made_up import results_of, scored, task
from scipy.stats import spearmanr

from mpsim.pipeline.report.changes import changes_of, effects_of
from mpsim.pipeline.report.derived import DerivedStatistics
from mpsim.pipeline.report.frames import study_frames
from mpsim.pipeline.report.render import render
from mpsim.pipeline.stats.factorial import design
from mpsim.pipeline.trial.manifest import combination_name

pytestmark = pytest.mark.usefixtures("blank_figures")

OWN, SEEDS = task("own", 1000), (1, 2, 3)


def changed(record, **result):
    return record.model_copy(update={"result": record.result.model_copy(update=result)})


def factorial(factors, size, error, edit=lambda run, record: record, **keys):
    """`error` gives the size of a combination's errors, and `edit` may change its records."""
    runs = [
        (combination_name(run), edit(run, scored(OWN, combination_name(run), seed, error=error(run))))
        for run in design(factors, size)
        for seed in SEEDS
    ]
    keys = {"study": {"factors": list(factors), "combinations": size, **keys}}
    return results_of([OWN], keys=keys, study=runs).studies["study"]


def verdicts(study):
    return {one.variant: one.verdict for one in effects_of(study, "own")}


def rows_of(study, name):
    return list(csv.DictReader(io.StringIO(render(study.results).files[f"studies/study/tables/{name}.csv"])))


def test_effects_are_twice_the_coefficients_of_a_regression():
    study = factorial("abcde", 16, lambda run: 0.3 + 0.1 * ("a" in run) + 0.2 * ("b" in run and "c" in run))
    effects = effects_of(study, "own")
    runs = design("abcde", 16)
    levels = [
        [np.prod([1 if name in run else -1 for name in one.variant.split(":")]) for one in effects] for run in runs
    ]
    scores = [fmean(study.select("own", combination_name(run)).scores("test", "pearson")) for run in runs]
    coefficients = np.linalg.lstsq(np.c_[levels, np.ones(16)], scores)[0]
    assert [one.judgement.interval.value for one in effects] == pytest.approx(2 * coefficients[:-1])
    assert [term for term, verdict in verdicts(study).items() if verdict != "negligible"] == ["a", "b", "c", "b:c"]
    assert rows_of(study, "effects-own")[5]["Confounded with"] == "c × d × e"


def test_a_fraction_credits_no_term_with_what_another_may_have_done():
    study = factorial("abcd", 8, lambda run: 0.3 + 0.3 * ("a" in run and "b" in run))
    assert {term: verdict for term, verdict in verdicts(study).items() if verdict != "negligible"} == {
        "a": "worse",
        "b": "worse",
        "a:b": "confounded",
        "c:d": "confounded",
    }
    assert "this table's 7 distinct changes" in render(study.results).files["studies/study/README.md"]


def test_a_factor_that_matters_alone_is_not_idle_though_its_terms_are_negligible():
    study = factorial("abc", 8, lambda run: 0.4 if run == ("a",) else 0.3, margin={"pearson": 0.015})
    assert set(verdicts(study).values()) == {"negligible"}
    page = render(study.results).files["studies/study/README.md"]
    assert "Worse alone, though not on average over the others: a." in page
    assert not re.search(r"Idle.*: a\b", page)


def test_a_factor_that_changes_no_prediction_is_negligible_and_named():
    def without_b(run, record):
        twin = scored(OWN, "a" * ("a" in run), record.trial.seed, error=0.3 + 0.2 * ("a" in run))
        return record.model_copy(update={"result": twin.result})

    study = factorial("ab", 4, lambda run: 1, without_b)
    assert verdicts(study) == {"a": "worse", "b": "negligible", "a:b": "negligible"}
    assert effects_of(study, "own")[1].judgement.interval == (0, 0, 0)
    assert "check that its settings reach the model: b." in render(study.results).files["studies/study/README.md"]


def test_a_seed_counts_only_if_all_combinations_finished_it():
    def diverging(run, record):
        fails = run == ("a", "b") and record.trial.seed == 2
        return changed(record, outcome="diverged", metrics={}, predictions={}) if fails else record

    effects = effects_of(factorial("ab", 4, lambda run: 0.3, diverging), "own")
    assert {(len(one.by_seed), one.verdict) for one in effects} == {(2, "too few seeds")}


@pytest.mark.parametrize(("metric", "sign"), [("pearson", -1), ("mse", 1)])
def test_the_simplest_is_the_smallest_within_the_margin_on_dev_pairs_whatever_the_test_pairs_say(metric, sign):
    losses, sizes = {"a": 0.003, "b": 0.004, "c": 0.0}, {"a": 2e6, "b": 5e6, "c": -1e6}

    def with_dev(run, record):
        dev = {metric: 0.5 + sign * sum(map(losses.get, run))}
        cost = record.result.cost.model_copy(update={"model_bytes": int(1e7 - sum(map(sizes.get, run)))})
        return changed(record, metrics=record.result.metrics | {"dev": dev}, cost=cost)

    keys = {"metric": [metric], "margin": {metric: 0.005}}
    study = factorial("abc", 8, lambda run: 0.6 if "b" in run else 0.3, with_dev, **keys)
    assert study.factorials["own"].simplest == "b"
    page = render(study.results).files["studies/study/README.md"]
    assert "scores 2.0 times as fast as full, at 50% of its size" in page
    assert "): worse." in page


def test_without_dev_pairs_no_combination_is_chosen():
    study = factorial("ab", 4, lambda run: 0.3)
    assert study.factorials["own"].simplest is None
    assert [one.variant for one in changes_of(study, "own")] == ["a", "b"]
    assert "add 'folds: 5'" in render(study.results).files["studies/study/README.md"]


def test_verdicts_follow_the_first_metric_that_a_task_has_and_outlast_the_labels():
    binary = task("yes-no", binary=True)
    errors = {"full": 0.3, "noisy": 0.9}
    runs = [
        (name, scored(on, name, seed, error=errors[name])) for on in (OWN, binary) for name in errors for seed in SEEDS
    ]
    results = results_of([OWN, binary], keys={"study": {"metric": ["spearman", "pr_auc"]}}, study=runs)
    stored = DerivedStatistics.model_validate_json(render(results).files["derived.json"])
    changes, _ = study_frames(replace(results, derived=stored).with_labels({}).studies["study"])
    assert changes[["metric", "verdict"]].values.tolist() == [["spearman", "worse"], ["pr_auc", "worse"]]
    rhos = [spearmanr(one.result.predictions["test"], OWN.test.gold).statistic for _, one in runs[:6]]
    assert changes.change[0] == pytest.approx(fmean(rhos[3:]) - fmean(rhos[:3]))


@pytest.mark.parametrize(("metric", "verdict"), [("accuracy", "worse"), ("f1", "too few pairs")])
def test_a_metric_that_rests_on_a_rare_answer_counts_only_those_pairs(metric, verdict):
    rare = task("yes-no", binary=True)
    rare = replace(rare, test=replace(rare.test, labels=(np.arange(400) < 20).astype(float)))
    errors = {"full": 0.2, "noisy": 0.9}
    runs = [(name, scored(rare, name, seed, error=errors[name])) for name in errors for seed in SEEDS]
    study = results_of([rare], keys={"study": {"metric": [metric]}}, study=runs).studies["study"]
    assert [one.verdict for one in changes_of(study, "yes-no")] == [verdict]


def test_each_track_has_its_own_verdict_where_the_mean_hides_both():
    both = task("own", 400, tracks=["news", "chat"])

    def mixed(variant, seed, errors):
        halves = [scored(both, variant, seed, error=error).result for error in errors]
        news, chat = (half.metrics[split] for half, split in zip(halves, ["test-news", "test-chat"], strict=True))
        mean = {name: (news[name] + chat[name]) / 2 for name in news}
        predictions = halves[0].predictions["test"][:400] + halves[1].predictions["test"][400:]
        metrics = {"test": mean, "test-news": news, "test-chat": chat}
        return changed(scored(both, variant, seed), metrics=metrics, predictions={"test": predictions})

    errors = {"full": (0.4, 0.7), "other": (0.7, 0.4)}
    runs = [(name, mixed(name, seed, errors[name])) for name in errors for seed in SEEDS]
    study = results_of([both], study=runs).studies["study"]
    verdict = study_frames(study)[0].set_index("task").verdict.to_dict()
    assert verdict == {"own": "not distinguishable", "own-news": "worse", "own-chat": "better"}
    shown = [(row["Track"], row["Verdict"]) for row in rows_of(study, "changes-own-tracks")]
    assert shown == [("news", "worse"), ("chat", "better")]
