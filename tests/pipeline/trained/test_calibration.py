"""A binary model is calibrated on enough held-out pairs of each answer, and calls identical texts a yes."""

import numpy as np
import pytest
from own_pairs import overlapping

import mpsim
from mpsim.pipeline.trial.calibrated import CalibratedModel, calibrate_model

SMALL = {
    "cosine": {},
    "mpcnn": {"mpcnn.max_window": 2, "mpcnn.per_dimension_filters": 2, "train.learning_rate": 0.01, "train.epochs": 4},
}


def noisy(count, share, seed=0):
    """Pairs of which none are identical. The top `share`, by their shared words and some noise, are a yes."""
    rows = [row for row in overlapping(2 * count, seed, [0.2, 0.2, 0.2, 0.2, 0.2, 0]) if row[0] != row[1]][:count]
    merit = np.array([same for _, _, same in rows]) + np.random.default_rng(seed).normal(0, 1.5, count)
    return [(a, b, int(yes)) for (a, b, _), yes in zip(rows, merit > np.quantile(merit, 1 - share), strict=True)]


@pytest.fixture
def train(vectors, tmp_path):
    def train_and_load(rows, system="cosine", **options):
        settings = SMALL[system] | {"embeddings.glove.path": vectors}
        mpsim.train(rows, system=system, set=settings, threads=1, out=tmp_path / "model", **options)
        return mpsim.load(tmp_path / "model"), (tmp_path / "model" / "README.md").read_text()

    return train_and_load


@pytest.mark.parametrize(
    ("system", "count", "share", "options", "fitted_on"),
    [
        ("mpcnn", 1000, 0.05, {}, "1,000 held-out pairs, 50 of them a yes: the dev pairs and 3 folds"),
        ("cosine", 1000, 0.05, {}, "1,000 held-out pairs, 50 of them a yes: the dev pairs and 3 folds"),
        ("cosine", 1000, 0.95, {}, "1,000 held-out pairs, 950 of them a yes: the dev pairs and 3 folds"),
        ("cosine", 1000, 0.05, {"holdout": 0}, "1,000 held-out pairs, 50 of them a yes: 3 folds"),
        ("cosine", 900, 1 / 3, {"holdout": 0}, "300 held-out pairs, 100 of them a yes: 1 fold"),
        ("cosine", 40, 0.5, {}, "40 held-out pairs, 20 of them a yes: the dev pairs and 3 folds"),
        ("cosine", 600, 0.05, {"dev": noisy(20, 0.1, 1)}, "620 held-out pairs, 32 of them a yes: the dev pairs and 3"),
        ("cosine", 1000, 0.5, {}, "100 held-out pairs, 50 of them a yes: the dev pairs."),
    ],
)
def test_folds_make_up_for_too_few_dev_pairs(train, system, count, share, options, fitted_on):
    model, card = train(noisy(count, share), system, **options)
    assert fitted_on in card
    unseen = noisy(1000, share, seed=2)
    identical = model.score([(a, a) for a, _, _ in unseen])
    assert identical.min() > model.threshold
    assert np.mean(identical > 0.5) > 0.95
    tolerance = 0.03 if abs(share - 0.5) > 0.4 else 0.15
    assert model.score([row[:2] for row in unseen]).mean() == pytest.approx(share, abs=tolerance)


def test_the_metrics_are_those_of_the_saved_calibration_and_test_pairs_choose_nothing(train, tmp_path):
    rows, test = noisy(400, 0.05), noisy(400, 0.05, seed=1)
    model, _ = train(rows, test=test)
    assert model.metrics["test"] == model.evaluate([row[:2] for row in test], [row[2] for row in test])
    assert train(rows, overwrite=True)[0].threshold == model.threshold


def test_identical_texts_are_no_yes_where_the_labels_say_so(train):
    rows = noisy(1000, 0.05)
    model, _ = train(rows + [(a, a, 0) for a, _, _ in rows[:30]])
    assert model.score([(rows[50][0],) * 2])[0] < 0.5
    with_a_mistake, _ = train([*rows, (rows[0][0], rows[0][0], 0)], overwrite=True)
    assert with_a_mistake.score([(rows[50][0],) * 2])[0] > 0.5


def test_a_handful_of_pairs_still_gives_a_model(train):
    rows = [(a, b, int(same > 2)) for a, b, same in overlapping(4, 1, [0.5, 0, 0, 0, 0.5, 0])]
    model, _ = train(rows, holdout=0)
    assert model.score([(rows[0][0],) * 2])[0] > model.threshold


def test_a_collapsed_model_gives_the_commoner_answer(toy_task):
    class Collapsed:
        def predict(self, pairs, tables):
            return -1 + 1e-8 * np.array([a == b for a, b in zip(pairs.a, pairs.b, strict=True)])

    task, labels = toy_task(binary=True), np.arange(100) < 7
    margins = -1 + np.random.default_rng(0).normal(0, 1e-9, 100)
    model = calibrate_model(CalibratedModel(Collapsed(), task.target, None), task, {}, margins, labels)
    assert model.score(task.test, {}).max() < 0.1 < model.calibration.threshold
