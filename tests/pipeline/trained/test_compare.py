import numpy as np
import pytest
from own_pairs import run, train, write_pairs

from mpsim.pipeline import UserError, load
from mpsim.pipeline.stats.inference import Estimate
from mpsim.pipeline.stats.resampling import p_value, paired_bootstrap


def rows_of(page):
    return [[cell.strip() for cell in line[1:-1].split(" | ")] for line in page.splitlines() if line.startswith("| ")]


def mean_of(values):
    return lambda rows: {"mean": values[rows].mean()}


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.stats.resampling.RESAMPLES", 300)


@pytest.fixture
def untrained(graded, vectors, tmp_path):
    folder = tmp_path / "untrained"
    train(graded.file, folder, "--set", "train.epochs=1", "--set", "train.learning_rate=1e-9", vectors=vectors)
    return folder


def test_intervals_have_the_textbook_width_and_pairing_narrows_them():
    values = np.random.default_rng(1).normal(size=400)
    judges = [mean_of(values), mean_of(values + 0.01)]
    _, (own, difference) = paired_bootstrap(judges, 400, ["mean"])["mean"]
    assert own.high - own.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.15)
    assert difference == pytest.approx((0.01, 0.01, 0.01))


def test_a_model_judged_on_its_training_file_gets_a_warning(graded, tmp_path):
    assert "learnt from 360 of these 400 pairs" in run("evaluate", graded.model, graded.file).err
    unseen = write_pairs(tmp_path / "unseen.csv", graded.rows[:-3])
    assert "learnt from" not in run("evaluate", graded.model, unseen).err


def test_it_tells_a_worse_model_from_an_equal_one(graded, untrained):
    rows = rows_of(run("compare", graded.model, untrained, graded.model, graded.test, "--disagreements", 0).out)
    verdicts = {metric: [row[-1] for row in rows if row[0] == metric] for metric in ("pearson", "spearman", "mse")}
    assert list(verdicts.values()) == [["", "worse", "identical to the baseline"]] * 3


def test_p_is_at_the_level_where_the_interval_touches_zero():
    assert [p_value(each) for each in (Estimate(0.1, 0, 0.3), Estimate(-0.1, -0.15, 0))] == pytest.approx([0.05] * 2)
    assert p_value(Estimate(0.2, 0.1, 0.3)) == pytest.approx(8.9e-5, rel=0.01)  # 3.92 standard errors
    assert [p_value(each) for each in (Estimate(0, 0, 0), Estimate(*[np.nan] * 3), Estimate(1, 1, 1))] == [1, 1, 0]


def test_verdicts_have_holms_correction_over_all_models_and_metrics(graded, untrained, monkeypatch):
    def just_clear(judges, units, metrics):
        return {metric: [(Estimate(0.5, 0.4, 0.6), Estimate(0.11, 0.01, 0.21))] * len(judges) for metric in metrics}

    monkeypatch.setattr("mpsim.pipeline.trained.compare.paired_bootstrap", just_clear)
    rows = rows_of(run("compare", graded.model, untrained, untrained, graded.test, "--disagreements", 0).out)
    assert [row[-2:] for row in rows if row[1] == str(untrained)] == [["0.187", "no clear difference"]] * 6  # 6 × 0.031


def test_it_lists_the_largest_disagreements_by_line(graded, untrained):
    pairs = [row[:2] for row in graded.rows]
    gaps = np.abs(load(graded.model).score(pairs) - load(untrained).score(pairs))
    listed = rows_of(run("compare", graded.model, untrained, graded.test, "--disagreements", 3).out)[-3:]
    assert [row[:3] for row in listed] == [[str(row + 2), *pairs[row]] for row in np.argsort(-gaps)[:3]]


def test_binary_models_get_the_majority_baseline_even_on_a_few_pairs(rare, tmp_path):
    file = write_pairs(tmp_path / "few.csv", [(a, b, number == 0) for number, (a, b, _) in enumerate(rare.rows[:5])])
    page = run("compare", rare.model, rare.model, file).out
    assert "accuracy of 0.8000" in page
    assert "roc_auc" in page
    assert "nan" not in page


def test_text_on_the_page_stays_text_and_labels_are_optional(graded, untrained, tmp_path):
    file = write_pairs(tmp_path / "odd.csv", [("<b>one</b> | two", "[three](four)\nfive")], header=("a", "b"))
    page = run("compare", graded.model, untrained, file).out
    assert rows_of(page)[-1][1:3] == [r"\<b\>one\</b\> \| two", r"\[three\](four) five"]
    assert "pearson" not in page


def test_it_needs_two_models_of_one_kind(graded, rare):
    with pytest.raises(UserError, match="two or more"):
        run("compare", graded.model, graded.test)
    with pytest.raises(UserError, match="no metric in common"):
        run("compare", graded.model, rare.model, graded.test)
