"""Classes and rankings, from a user's file to a model in use."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from manual import code_block
from own_pairs import WORDS, directed, questions, run, train, write_pairs
from tiny_encoder import tiny_sentence_encoder

import mpsim
from mpsim import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT

pytestmark = pytest.mark.slow
CLASSES = ("first", "neither", "second")
GROUPED = ("id", "question", "answer", "label")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    write_pairs(folder / "classes.csv", directed(400, 0))
    write_pairs(folder / "classes-test.csv", directed(90, 1))
    write_pairs(folder / "ranking.csv", questions(80, 0), GROUPED)
    write_pairs(folder / "ranking-test.csv", questions(30, 1), GROUPED)
    return folder


def trained(folder, kind, name, vectors, *flags):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPSIM_CACHE", str(folder.parent / "own-cache"))
        output = train(
            folder / f"{kind}.csv", folder / name, "--test", folder / f"{kind}-test.csv", *flags, vectors=vectors
        )
    return folder / name, output


@pytest.fixture(scope="module")
def classifier(folder, vectors):
    return trained(folder, "classes", "classifier", vectors, "--set", "train.swap=true")


@pytest.fixture(scope="module")
def rankers(folder, vectors):
    flags = ("--group-column", "id", "--set", "train.epochs=6", "--set")
    losses = ("pointwise", "pairwise")
    return [trained(folder, "ranking", loss, vectors, *flags, f"train.ranking_loss={loss}")[0] for loss in losses]


def test_a_model_learns_classes_that_only_the_order_tells_apart(classifier):
    path, output = classifier
    model, pairs = mpsim.load(path), [row[:2] for row in directed(90, 1)]
    assert model.classes == CLASSES
    assert model.metrics["test"]["accuracy"] > 0.85  # blind to the order, it would get two thirds
    assert "train.swap has no effect" in output.err
    assert np.trace(model.confusion["test"]) == round(90 * model.metrics["test"]["accuracy"])
    assert "Predicted neither" in output.out
    assert "The confusion matrix of the test pairs" in (path / "README.md").read_text()

    frame = model.classify(pairs)
    assert list(frame) == ["label", "p_first", "p_neither", "p_second"]
    assert frame.iloc[:, 1:].sum(axis=1).tolist() == pytest.approx([1] * 90, abs=1e-5)
    assert ("p_" + frame.label == frame.iloc[:, 1:].idxmax(axis=1)).all()
    assert model.evaluate(pairs, [row[2].upper() for row in directed(90, 1)]) == model.metrics["test"]
    assert model.score([]).shape == (0, 3)
    assert model.classify([]).shape == (0, 4)


@pytest.mark.parametrize("system", ["twin_rnn", "doc2vec_mlp", "cosine", "aligner"])
def test_the_other_systems_give_classes_and_only_networks_see_the_order(system, vectors, tmp_path):
    settings = {"doc2vec_mlp.dim": 8} if system == "doc2vec_mlp" else {"embeddings.glove.path": str(vectors)}
    settings |= {} if system in ("cosine", "aligner") else {"train.epochs": 2}
    model = mpsim.train(directed(60, 0), system=system, set=settings, out=tmp_path / "model", threads=1)
    a, b, _ = directed(1, 5)[0]
    forward, backward = mpsim.load(tmp_path / "model").score([(a, b), (b, a)])
    assert forward == pytest.approx(model.score([(a, b)])[0], abs=1e-5)
    assert forward.sum() == pytest.approx(1, abs=1e-5)
    assert np.allclose(forward, backward, atol=1e-5) == (system in ("cosine", "aligner"))


def test_the_commands_give_classes_by_name(classifier, folder):
    path, test = classifier[0], folder / "classes-test.csv"
    model = mpsim.load(path)
    expected = model.classify(test)
    assert run("score", path, test, "--decide").out.split() == expected.label.tolist()
    name, *shares = run("score", path, test).out.splitlines()[0].split("\t")
    assert [name, *(float(each.partition("=")[2]) for each in shares)] == expected.iloc[0].tolist()
    table = pd.read_csv(io.StringIO(run("score", path, test, "--csv").out))
    pd.testing.assert_frame_equal(table.drop(columns=["a", "b"]), expected)
    found = json.loads(run("evaluate", path, test, "--json").out)
    assert found == model.metrics["test"] | {"classes": list(CLASSES), "confusion": model.confusion["test"]}
    assert "macro_f1" in run("compare", path, path, test).out


def test_a_file_with_some_of_the_classes_is_matched_by_name(classifier, tmp_path):
    file = write_pairs(tmp_path / "some.csv", [row for row in directed(90, 1) if row[2] != "first"])
    found = json.loads(run("evaluate", classifier[0], file, "--json").out)
    assert found["confusion"] == [[0, 0, 0], *mpsim.load(classifier[0]).confusion["test"][1:]]


def test_a_model_takes_its_columns_in_the_order_of_its_training(vectors, tmp_path):
    frame = pd.DataFrame(directed(60, 0), columns=["evidence", "claim", "label"])
    settings = {"embeddings.glove.path": str(vectors), "train.epochs": 2}
    model = mpsim.train(frame, system="twin_rnn", set=settings, out=tmp_path / "model", threads=1)
    forward, backward = model.score(frame.to_numpy()[:, :2]), model.score(frame.to_numpy()[:, 1::-1])
    assert not np.allclose(forward, backward)
    frame.to_csv(same := tmp_path / "same.csv", index=False)
    frame[["claim", "evidence", "label"]].to_csv(turned := tmp_path / "turned.csv", index=False)
    known = frame[["claim", "evidence"]].set_axis(["hypothesis", "premise"], axis=1)
    for pairs in (turned, pd.read_csv(turned), frame[["claim", "evidence"]], frame[["evidence", "claim"]], known):
        assert np.array_equal(model.score(pairs), forward)
    for command in ("score", "evaluate"):
        assert run(command, model.folder, turned).out == run(command, model.folder, same).out
    assert run("score", model.folder, turned, "--a-column", "claim").out != run("score", model.folder, same).out


def test_models_with_their_classes_in_another_order_are_compared_by_name(vectors, folder, tmp_path):
    for names in (CLASSES, CLASSES[::-1]):
        settings = {"embeddings.glove.path": str(vectors)}
        mpsim.train(directed(60, 0), system="cosine", class_names=names, set=settings, out=tmp_path / names[0])
    page = run("compare", tmp_path / "first", tmp_path / "second", folder / "classes-test.csv").out
    assert page.count("+0.0000 (+0.0000 to +0.0000)") == 2


def test_a_class_that_the_training_lacks_is_named(classifier, tmp_path):
    rows = [*directed(5, 1), (WORDS[0], WORDS[1], "both")]
    with pytest.raises(UserError, match=r"line 7.*no class 'both'"):
        run("evaluate", classifier[0], write_pairs(tmp_path / "new.csv", rows))
    with pytest.raises(UserError, match="row 6: the training data has no class 'both'"):
        mpsim.load(classifier[0]).evaluate([row[:2] for row in rows], [row[2] for row in rows])


def test_a_served_model_of_classes_gives_names_and_probabilities(classifier):
    import mlflow

    from mpsim.pipeline.saved.mlflow_model import _load_pyfunc
    from mpsim.pipeline.trained.mlflow_log import _signature

    pairs = pd.DataFrame([row[:2] for row in directed(4, 2)], columns=["a", "b"])
    served = _load_pyfunc(str(classifier[0])).predict(pairs)
    pd.testing.assert_frame_equal(served, mpsim.load(classifier[0]).classify(pairs))
    assert _signature(CLASSES).outputs == mlflow.models.infer_signature(None, served.astype({"label": object})).outputs


def test_both_losses_learn_to_rank_and_differ(rankers):
    groups, *sides, labels = zip(*questions(30, 1), strict=True)
    pairs, models = list(zip(*sides, strict=True)), list(map(mpsim.load, rankers))
    for model in models:
        assert model.metrics["test"]["map"] > 0.85  # a random order gets 0.46
        assert model.evaluate(pairs, labels, groups) == model.metrics["test"]
    assert not np.allclose(models[0].score(pairs), models[1].score(pairs), atol=0.01)
    with pytest.raises(UserError, match="`groups`"):
        models[0].evaluate(pairs, labels)


def test_groups_in_memory_are_checked_as_those_of_a_file(rankers, capsys):
    model, pairs = mpsim.load(rankers[0]), [row[1:3] for row in questions(1, 1)[:4]]
    with pytest.raises(UserError, match="row 3: the pair has no group"):
        model.evaluate(pairs, [1, 0, 1, 0], [1, 1, np.nan, np.nan])
    with pytest.raises(UserError, match="every group has just one pair"):
        model.evaluate(pairs, [1, 0, 1, 0], range(4))
    model.evaluate(pairs, [1, 0, 0, 0], [1, 1, 2, 2])
    assert "1 of 2 groups have no right answer" in capsys.readouterr().err


def test_the_commands_judge_a_ranking_by_its_groups(rankers, folder):
    test, grouped = folder / "ranking-test.csv", ("--group-column", "id")
    assert (
        json.loads(run("evaluate", rankers[0], test, *grouped, "--json").out) == mpsim.load(rankers[0]).metrics["test"]
    )
    assert "resamples of the 30 groups" in run("compare", *rankers, test, *grouped).out
    scored = list(csv.reader(io.StringIO(run("score", rankers[0], test, "--csv").out)))
    assert [row[:2] for row in scored[1:]] == [list(row[1:3]) for row in questions(30, 1)]
    with pytest.raises(UserError, match="--group-column"):
        run("evaluate", rankers[0], write_pairs(folder / "no-groups.csv", [row[1:] for row in questions(2, 1)]))


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Run the Python example under a heading of tasks.md, in the checkout, and give its variables."""

    def run_example(heading):
        encoder = tiny_sentence_encoder(tmp_path / "encoder")
        monkeypatch.setattr("mpsim.pipeline.embeddings.transformer.hub._from_hub", lambda name, local: encoder)
        monkeypatch.setattr("mpsim.pipeline.embeddings.transformer.hub._fetch_modules", lambda name, snapshot: None)
        monkeypatch.chdir(PACKAGE_ROOT)
        exec(code_block("tasks.md", heading), names := {})
        return names

    return run_example


def test_the_example_of_classes_in_the_manual(example, capsys):
    model = example("Classes")["model"]
    assert model.classes == ("CONTRADICTION", "ENTAILMENT", "NEUTRAL")
    assert np.shape(model.confusion["dev"]) == (3, 3)
    assert "p_ENTAILMENT" in capsys.readouterr().out


def test_the_example_of_ranking_in_the_manual(example, capsys):
    assert example("Ranking")["model"].metrics["dev"].keys() == {"map", "mrr"}
    assert "The library shuts at eight." in capsys.readouterr().out
