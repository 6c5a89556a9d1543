"""`precision` sets a threshold that new pairs bear out, or says that the held-out pairs can't show it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_pairs import overlapping, run, write_pairs
from scipy import stats

import mpsim
from mpsim.model.tasks.calibration import calibrate
from mpsim.pipeline.trained.precision import precise_cut
from mpsim.pipeline.trial.calibrated import _SMOOTHING


def labelled(count, seed=0, noise=1.0):
    rows, random = overlapping(count, seed), np.random.default_rng(seed)
    return [(a, b, int(same + random.normal(0, noise) > 2.5)) for a, b, same in rows]


@pytest.fixture
def train(vectors):
    return lambda rows, **more: mpsim.train(rows, system="cosine", set={"embeddings.glove.path": vectors}, **more)


def test_the_saved_threshold_has_that_precision_on_new_pairs_and_the_card_says_what_it_costs(train, tmp_path, caplog):
    pairs = {"dev": labelled(1500, 1), "test": labelled(3000, 2)}
    usual = train(labelled(300), **pairs)
    precise = train(labelled(300), **pairs, precision=0.95, out=tmp_path / "model")
    loaded = mpsim.load(tmp_path / "model")
    assert loaded.evaluate(pairs["test"]) == precise.metrics["test"]
    assert usual.metrics["test"]["precision"] < 0.95 <= precise.metrics["test"]["precision"] < 0.99
    recalls = [model.metrics["dev"]["recall"] for model in (precise, usual)]
    card = (tmp_path / "model" / "README.md").read_text()
    assert "Its recall is {:.3f}, where the usual threshold has {:.3f}.".format(*recalls) in card
    assert np.array_equal(*(model.score(pair[:2] for pair in pairs["dev"]) for model in (usual, loaded)))
    assert "can't be shown" not in caplog.text


@pytest.mark.parametrize(("dev", "noise", "remedy"), [(100, 0.0, "Hold out more"), (1500, 6.0, "a better model")])
def test_a_precision_that_the_pairs_cannot_show_gets_a_warning_and_the_most_that_they_do(
    train, caplog, dev, noise, remedy
):
    model = train(labelled(300, noise=noise), dev=labelled(dev, 1, noise), precision=0.97)
    [warning] = (record for record in caplog.records if "can't be shown" in record.message)
    assert warning.levelname == "WARNING"
    assert "takes 99 yeses without a mistake" in warning.message
    assert remedy in warning.message
    assert (
        f"the threshold {model.threshold:.4g} has a precision of {model.metrics['dev']['precision']:.3f}"
        in warning.message
    )


@pytest.mark.parametrize("precision", [0, 1, 95, -0.5, float("nan"), True, "0.9"])
def test_a_precision_that_is_no_share_is_refused(precision):
    for function in (mpsim.train, lambda *given, **more: mpsim.tune(*given, minutes=1, **more)):
        with pytest.raises(mpsim.UserError, match="--precision is a share"):
            function("no-such-file.csv", precision=precision)


def test_scores_have_no_precision(train):
    with pytest.raises(mpsim.UserError, match="these are scores from 0 to 5"):
        train(overlapping(60, 0), precision=0.9)


def test_evaluate_gives_precision_and_recall_where_they_are_defined(train, tmp_path):
    model, rows = train(labelled(300), out=tmp_path / "model"), labelled(200, 1)
    called, yes = model.score(row[:2] for row in rows) > model.threshold, np.array([row[2] == 1 for row in rows])
    printed = run("evaluate", tmp_path / "model", write_pairs(tmp_path / "check.csv", rows)).out
    found = dict(line.split() for line in printed.splitlines())
    right = np.sum(called & yes)
    assert (found["precision"], found["recall"]) == (f"{right / called.sum():.4f}", f"{right / yes.sum():.4f}")
    rejected = [row for row, said in zip(rows, called | yes, strict=True) if not said]
    assert model.evaluate(rejected).keys().isdisjoint({"precision", "recall"})


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=60), st.floats(0.05, 0.9))
def test_the_cut_is_the_lowest_that_an_exact_binomial_test_finds_precise_enough(pairs, precision):
    scores, yes = np.array([score / 10 for score, _ in pairs] + [0.5]), np.array([said for _, said in pairs] + [True])

    def bound(above):
        return stats.binomtest(yes[above].sum(), above.sum(), alternative="greater").proportion_ci().low

    cut, bounds = precise_cut(scores, yes, precision), {value: bound(scores >= value) for value in np.unique(scores)}
    lowest = scores[scores > cut.threshold].min()
    assert cut.at_least == pytest.approx(bounds[lowest], abs=1e-8)
    assert cut.at_least >= min(precision, max(bounds.values())) - 1e-8
    assert all(each < precision + 1e-8 for value, each in bounds.items() if value < lowest)


def test_a_model_that_knows_nothing_is_not_made_to_say_yes():
    assert precise_cut(np.full(300, 0.33), np.arange(300) < 100, 0.95, usual=0.5) == (0.5, 0, 0, 0)


@pytest.mark.parametrize(("pairs", "share"), [(400, 0.5), (4000, 0.5), (4000, 0.05)])
def test_a_precision_that_is_said_to_be_shown_is_seldom_missed(pairs, share):
    random, missed = np.random.default_rng(0), []
    for _ in range(400):
        yes = random.random(pairs) < share
        cut = precise_cut(stats.norm.cdf(random.normal(3 * yes - 1.5)), yes, 0.95)
        right, wrong = stats.norm.sf(stats.norm.ppf(cut.threshold), [1.5, -1.5]) * [share, 1 - share]
        missed.append(cut.at_least >= 0.95 and right / (right + wrong) < 0.95)
    print(f"\n{pairs} pairs, {share:.0%} yeses: missed in {np.mean(missed):.1%}")
    assert 0 < np.mean(missed) < 0.1


def test_smoothing_steadies_the_usual_threshold():
    random, found = np.random.default_rng(0), []
    for _ in range(40):
        yes = random.random(200) < 0.5
        margins = random.normal(yes - 0.5)  # the best threshold is 0
        fitted = [calibrate(margins, yes, smoothing=each) for each in (0, _SMOOTHING)]
        found.append([each.margins(each.threshold) for each in fitted])
    plain, smoothed = np.sqrt(np.mean(np.square(found), axis=0))
    assert smoothed < 0.7 * plain
