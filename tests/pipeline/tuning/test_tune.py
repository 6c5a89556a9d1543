import re
import signal
from contextlib import suppress

import numpy as np
import optuna
import pandas as pd
import pytest
from manual import code_block
from own_pairs import directed, overlapping, questions, run, write_pairs, write_vectors
from tiny_encoder import tiny_encoder

import mpsim
from mpsim import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.tuning.learners import LEARNERS

CHEAP = ("--system", "cosine", "--system", "aligner")
MEAN_OF_WORDS = code_block("own-systems.md", "A network")


def rows(output):
    """The leaderboard's cells, by model."""
    lines = output.partition("\n\n")[0].splitlines()[2:]
    return {cells[0]: cells[1:] for cells in (re.split(r"  +", line) for line in lines) if len(cells) > 1}


def test_a_small_file_is_ranked_by_folds_and_its_winner_learns_from_all_pairs(tune):
    file, test = tune.pairs("my pairs.csv", 60), tune.pairs("test.csv", 40, seed=1)
    done = tune(file, 10, *CHEAP, "--test", test, "--bundle")

    board, model = rows(done.out), mpsim.load(tune.out)
    assert done.out.startswith("Ranked by pearson on 5 folds of the 60 pairs:")
    assert board.keys() == {"cosine", "aligner", "baseline: word overlap"}
    assert [job.trial.system for job in tune.ran[:10]] == ["cosine"] * 5 + ["aligner"] * 5
    assert not any(job.trial.final or "test" in job.trial.inputs for job in tune.ran)
    assert board[model.system][:2] == [f"{model.metrics['dev']['pearson']:.4f}", "the winner"]
    assert "60 train, 40 test" in (tune.out / "README.md").read_text()
    frame = pd.read_csv(test)
    assert model.metrics["test"] == pytest.approx(model.evaluate(test, frame["label"]))
    # These labels count the shared words, so nothing beats the baseline.
    assert "The winner is not clearly better than counting" in done.out
    assert f"baseline_pearson  {board['baseline: word overlap'][0]}" in done.out
    assert len(list((tune.folder / "model.tuning" / "weights").iterdir())) == 2

    again = tune(file, 10, *CHEAP, "--test", test)
    assert not tune.ran
    assert again.out == done.out
    assert "Scoring the 40 test pairs" in done.err
    assert "Scoring" not in again.err
    assert "Retraining" not in again.err
    assert '"bundled": true' in (tune.out / "model.json").read_text()


def test_the_time_is_kept_and_more_of_it_goes_on_from_the_default_of_train(tune):
    file, dev = tune.pairs("pairs.csv", 64), tune.pairs("dev.csv", 40, seed=1)
    flags = ("--dev", dev, "--system", "cosine", "--system", "mpcnn")
    short = tune(file, 1, *flags)
    assert tune.elapsed <= 60
    assert [job.trial.system for job in tune.ran] == ["cosine"]
    assert "more minutes may bring: mpcnn." in short.out

    longer = tune(file, 7, *flags)
    assert 200 <= tune.elapsed <= 6 * 60
    assert {job.trial.system for job in tune.ran} == {"mpcnn"}
    default = mpsim.train(file, dev=dev, set={"embeddings.glove.path": tune.vectors}, threads=1)
    assert flatten(tune.ran[0].trial.settings) == default.settings
    assert float(rows(longer.out)["mpcnn"][0]) >= round(default.metrics["dev"]["pearson"], 4)
    assert "Retraining" not in longer.err  # the winner has learnt from the whole training file

    # Neither fewer minutes nor fewer systems lose what was found.
    saved = (tune.out / "model.json").read_text()
    assert tune(file, 1, "--dev", dev, "--system", "cosine").out == longer.out
    assert (tune.out / "model.json").read_text() == saved
    tune(file, 7, "--dev", dev, "--system", "aligner")
    assert {job.trial.system for job in tune.ran} == {"aligner"}


def test_a_failed_system_stops_no_other_and_the_next_command_tries_it_again_with_the_same_seed(tune):
    file, flags = tune.pairs("pairs.csv", 60), (*CHEAP, "--holdout", 0.3)
    tune.failing = "cosine"
    done = tune(file, 10, *flags, "--seed", 7)
    assert [job.trial.system for job in tune.ran] == ["cosine"] + ["aligner"] * 3
    assert "failed: no luck" in done.err

    tune.failing = None
    tune(file, 10, *flags)
    assert [(job.trial.system, job.trial.seed) for job in tune.ran] == [("cosine", 7)]


def test_a_network_that_would_take_too_long_gets_fewer_epochs(tune, monkeypatch):
    def ten_an_epoch(costs, trial, share=None):
        return 10 * trial.settings["train"]["epochs"] if trial.system == "twin_rnn" else 1

    monkeypatch.setattr("mpsim.pipeline.sweep.estimate.CostModel.seconds", ten_an_epoch)
    tune(tune.pairs("pairs.csv", 40), 2.5, "--holdout", 0.3, "--system", "cosine", "--system", "twin_rnn")
    assert [job.point.get("train.epochs") for job in tune.ran] == [None, 10]  # a third of its 30


def test_a_stop_keeps_the_leader_and_leaves_the_test_pairs_alone(tune, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tune.folder}/shared.db")
    file, test = tune.pairs("pairs.csv", 200), tune.pairs("test.csv", 40, seed=1)
    flags = (*CHEAP, "--holdout", 0.25, "--test", test)
    tune.stop_after = 1
    with pytest.raises(SystemExit) as stopped:
        tune(file, 10, *flags)
    assert stopped.value.code == 128 + signal.SIGINT
    kept = mpsim.load(tune.out)
    assert (kept.system, list(kept.metrics)) == ("cosine", ["dev"])

    tune.stop_after = None
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:  # noqa: PT012
        patch.setattr("mpsim.pipeline.tuning.winner.fit_with_progress", lambda *_: signal.raise_signal(signal.SIGTERM))
        tune(file, 10, *flags)
    assert stopped.value.code == 128 + signal.SIGTERM
    assert {job.trial.system for job in tune.ran} == {"aligner"}

    done = tune(file, 10, *flags)
    assert not (tune.folder / "shared.db").exists()
    assert "Retraining the winner on all 200 pairs" in done.err
    assert "test" in mpsim.load(tune.out).metrics

    other = tune.pairs("pairs.csv", 200, seed=2)
    with pytest.raises(UserError, match="was tuned on other pairs"):
        tune(other, 10, *flags)
    (tune.out / "README.md").write_text("My notes")
    with pytest.raises(UserError, match=r"README\.md has been edited"):
        tune(other, 10, *flags, "--overwrite")


def test_yes_and_no_are_ranked_by_roc_auc_and_calibrated_on_the_folds(tune):
    random = np.random.default_rng(0)
    file = tune.pairs("pairs.csv", 100, label=lambda same: "dup" if same + random.normal() > 3.5 else "new")
    done = tune(file, 10, "--system", "cosine", "--positive", "dup")
    model = mpsim.load(tune.out)
    assert done.out.startswith("Ranked by roc_auc on 5 folds")
    assert "accuracy" not in done.out  # which the calibration changes
    assert model.positive == "dup"
    assert model.threshold != 0.5
    assert model.score(file).mean() == pytest.approx((pd.read_csv(file)["label"] == "dup").mean(), abs=0.03)


def test_a_rare_class_gets_as_many_folds_as_it_can_fill(tune):
    file = write_pairs(tune.folder / "rare.csv", [(a, b, int(n < 3)) for n, (a, b, _) in enumerate(overlapping(40, 0))])
    done = tune(file, 10, "--system", "cosine")
    assert done.out.startswith("Ranked by roc_auc on 3 folds")
    assert "Nothing is left to try" in done.err


@pytest.fixture
def with_encoder(tune, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.tuning.learners.LEARNERS", LEARNERS)
    monkeypatch.chdir(tiny_encoder(tune.folder / "encoder").parent)
    return "--set", "embeddings.encoder.model=encoder"


def test_by_default_it_reads_no_word_vectors_and_starts_as_train_does(tune, with_encoder):
    file, dev = tune.pairs("pairs.csv", 40), tune.pairs("dev.csv", 40, seed=1)
    done = run("tune", file, "--minutes", 4, "--dev", dev, "--out", tune.out, "--in-process", *with_encoder)
    assert [job.trial.system for job in tune.ran[:3]] == ["cosine", "bi_encoder", "cross_encoder"]
    assert not any("glove" in job.trial.inputs for job in tune.ran)
    settings = flatten(tune.ran[1].trial.settings)
    default = run("train", file, "--dev", dev, "--out", "default", *with_encoder)
    for key, value in re.findall(r"Chose (\w+\.\w+)=(\S+),", default.err):
        assert str(settings[key]).lower() == value
    assert "Chose train.epochs" in default.err
    assert (
        float(rows(done.out)[next(iter(rows(done.out)))][0])
        >= round(mpsim.load("default").metrics["dev"]["pearson"], 3) - 0.01
    )


def test_a_recipe_that_stops_by_the_dev_pairs_can_still_be_retrained(tune, with_encoder, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.trained.auto._STEADY_DEV", 1)
    file, flags = (
        write_pairs(tune.folder / "pairs.csv", directed(60, 0)),
        ("--system", "cross_encoder", "--holdout", 0.3),
    )
    assert "Retraining the winner" in tune(file, 4.5, *flags, *with_encoder).err


def test_a_system_of_the_users_competes_and_is_saved_with_its_code(tune):
    file, own = tune.pairs("pairs.csv", 60), ("--system", PACKAGE_ROOT / "examples/overlap.py")
    first = tune(file, 10, "--system", "cosine", *own)
    assert rows(first.out)["overlap.py"][1:3] == ["the winner", "1"]
    assert mpsim.load(tune.out, trust_code=True).system == "overlap.py"

    assert "aligner" in rows(tune(file, 20, "--system", "aligner", *own).out)
    assert {job.trial.system for job in tune.ran} == {"aligner"}
    with pytest.raises(UserError, match=r"tuned with your overlap\.py"):
        tune(file, 30, "--system", "aligner")
    assert "overlap.py" not in rows(tune(file, 30, "--system", "aligner", "--overwrite").out)


def test_the_rate_and_the_epochs_of_a_users_network_are_searched(tune):
    (tune.folder / "mean.py").write_text(MEAN_OF_WORDS)
    tune.stop_after = 3
    with pytest.raises(SystemExit):
        tune(tune.pairs("pairs.csv", 60), 10, "--holdout", 0.3, "--system", tune.folder / "mean.py")
    settings = [flatten(job.trial.settings) for job in tune.ran]
    assert len({each["train.learning_rate"] for each in settings}) == 3
    assert mpsim.load(tune.out, trust_code=True).system == "mean.py"


def test_matches_alone_are_tuned_by_retrieval(tune, with_encoder):
    matches = [(a, b) for a, b, same in overlapping(400, 0) if same in (3, 4)]
    file = write_pairs(tune.folder / "matches.csv", matches, ("anchor", "positive"))
    done = run("tune", file, "--minutes", 4, "--out", tune.out, "--in-process", "--test", file, *with_encoder)
    assert re.match(r"Ranked by mrr on \d+ held-out clusters", done.out)
    assert rows(done.out).keys() == {"cosine on an encoder", "bi_encoder", "baseline: word overlap"}
    model = mpsim.load(tune.out)
    assert model.metrics["test"] == pytest.approx(model.evaluate(file))


def test_few_clusters_get_a_larger_holdout(tune, with_encoder):
    matches = [(f"w{number} w1", f"w2 w{number}") for number in range(3, 43)]
    file = write_pairs(tune.folder / "matches.csv", matches, ("anchor", "positive"))
    done = run("tune", file, "--minutes", 1, "--out", tune.out, "--in-process", *with_encoder)
    assert done.out.startswith("Ranked by mrr on 8 held-out clusters")


def test_named_systems_are_tried_on_word_vectors_and_on_the_encoder(tune, with_encoder):
    flags = ("--holdout", 0.3, "--system", "cosine", "--system", "cross_encoder", "--system", "bi_encoder")
    done = tune(tune.pairs("pairs.csv", 40), 4, *flags, *with_encoder)
    tried = {"cosine", "cosine on an encoder", "cross_encoder", "bi_encoder", "baseline: word overlap"}
    assert rows(done.out).keys() == tried


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--minutes", "0"], "--minutes must be above 0"),
        (["--minutes", "nan"], "--minutes must be above 0"),
        (["--system", "mpcn"], "Unknown system 'mpcn'.*mpcnn"),
        (["--objective", "pearsons"], "no metric 'pearsons'.*pearson"),
        (["--objective", "f1"], "these labels give no 'f1'"),
        (["--set", "train.epochs=3"], "chooses the systems' settings itself"),
        (["--set", "embeddings.glove.pth=x"], "unknown key"),
        (["--set", "embeddings.glove.path=absent.txt"], r"absent\.txt"),
        (["--seed", str(2**32)], "--seed must be below"),
        (["--test", "absent.csv"], r"absent\.csv"),
        (["--dev", "same.csv"], "are all 3"),
        (["--holdout", "0.9"], "leaves only . pairs"),
        (["--out", "taken"], "taken.tuning is in the way"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path / "pairs.csv", overlapping(40, 0))
    write_pairs(tmp_path / "same.csv", [(a, b, 3) for a, b, _ in overlapping(40, 1)])
    (tmp_path / "taken.tuning").write_text("mine")
    before = sorted(tmp_path.iterdir())
    with pytest.raises(UserError, match=message):
        run("tune", "pairs.csv", "--minutes", 1, "--out", "model", *flags)
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.slow
def test_python_tunes_a_frame_on_ray(tmp_path, vectors):
    frame = pd.DataFrame(overlapping(100, 0), columns=["first", "second", "score"])
    setting = {"embeddings.glove.path": vectors}
    result = mpsim.tune(frame, minutes=60, out=tmp_path / "model", system="aligner", holdout=0.4, set=setting, jobs=2)
    assert result.model.metrics["dev"]["pearson"] == result.leaderboard.set_index("model")["pearson"]["aligner"]
    assert len(result.trials) == 8
    assert repr(result).startswith("Ranked by pearson on ")
    study = optuna.load_study(study_name="tune", storage=f"sqlite:///{tmp_path}/model.tuning/optuna.db")
    assert study.best_value == pytest.approx(result.model.metrics["dev"]["pearson"])


def test_classes_are_ranked_by_accuracy_and_the_winner_names_them(tune):
    file, test = (write_pairs(tune.folder / f"{seed}.csv", directed(60, seed)) for seed in (0, 1))
    done, model = tune(file, 10, "--system", "cosine", "--test", test), mpsim.load(tune.out)
    assert done.out.startswith("Ranked by accuracy on 5 folds of the 60 pairs:")
    assert model.classes == ("first", "neither", "second")
    assert np.trace(model.confusion["test"]) == round(60 * model.metrics["test"]["accuracy"])
    assert np.trace(model.confusion["dev"]) == round(60 * model.metrics["dev"]["accuracy"])
    assert model.sides == ("sentence1", "sentence2")
    assert "Predicted neither" in done.out
    assert "Always giving the commoner answer" in done.out
    assert tune(file, 10, "--system", "cosine", "--test", test).out == done.out


def test_a_ranking_is_tuned_on_whole_groups(tune):
    header, flags = ("id", "question", "answer", "label"), ("--system", "cosine", "--group-column", "id")
    done = tune(write_pairs(tune.folder / "questions.csv", questions(20, 0), header), 10, *flags, "--holdout", 0.25)
    assert done.out.startswith("Ranked by map on 5 held-out groups:")
    assert mpsim.load(tune.out).metrics["dev"].keys() == {"map", "mrr"}
    assert "100 train" in (tune.out / "README.md").read_text()
    with pytest.raises(UserError, match="7 groups are too few"):
        tune(write_pairs(tune.folder / "few.csv", questions(7, 0), header), 10, *flags, "--overwrite")


def test_a_changed_vector_file_makes_another_tuning(tune):
    file, flags = tune.pairs("pairs.csv", 60), (*CHEAP, "--holdout", 0.3)
    first, original = tune(file, 10, *flags), tune.vectors.read_text()
    saved = (tune.out / "model.json").read_text()
    for content in (write_vectors(tune.folder / "other.txt", seed=1).read_text(), original + "new" + " 0.5" * 12):
        tune.vectors.write_text(content)
        with pytest.raises(UserError, match=r"the content of its input 'glove' changed.*--overwrite"):
            tune(file, 10, *flags)
        assert (tune.out / "model.json").read_text() == saved

    tune.vectors.write_text(original)
    assert tune(file, 10, *flags).out == first.out
    assert not tune.ran

    write_vectors(tune.vectors, seed=1)
    tune(file, 10, *flags, "--overwrite")
    assert len(tune.ran) == 4  # it has all its minutes again


def test_a_winner_whose_trials_no_longer_count_is_not_replaced(tune, monkeypatch):
    file = tune.pairs("pairs.csv", 60)
    tune(file, 10, "--system", "cosine")
    saved = (tune.out / "model.json").read_text()
    monkeypatch.setattr("mpsim.pipeline.systems.cosine.CosineSystem.version", "next")
    system_code.cache_clear()
    try:
        with pytest.raises(UserError, match=r"trials that no longer count.*--overwrite"):
            tune(file, 10, "--system", "cosine")
        assert (tune.out / "model.json").read_text() == saved
        tune(file, 10, "--system", "cosine", "--overwrite")
        assert len(tune.ran) == 5
    finally:
        system_code.cache_clear()


def test_labels_that_mean_the_opposite_leave_no_model(tune):
    file = tune.pairs("pairs.csv", 60, label=lambda same: int(same < 3))
    with pytest.raises(UserError, match="--positive 0"):
        tune(file, 10, *CHEAP)
    assert not tune.out.exists()
    tune(file, 10, "--system", "cosine", "--positive", 0)
    assert mpsim.load(tune.out).metrics["dev"]["roc_auc"] > 0.8


def test_pairs_that_no_input_can_read_are_refused(tune):
    rows = [(a.replace("w", "ж"), b.replace("w", "ж"), same) for a, b, same in overlapping(40, 0)]
    with pytest.raises(UserError, match=r"'glove' can't read these pairs.*multilingual.*embeddings\.glove\.path"):
        tune(write_pairs(tune.folder / "pairs.csv", rows), 10, *CHEAP)
    assert not tune.ran


def test_training_pairs_among_the_dev_pairs_rank_nothing(tune):
    file = tune.pairs("pairs.csv", 60)
    copies = [(b.upper(), a, same) for a, b, same in overlapping(60, 0)]
    dev = write_pairs(tune.folder / "dev.csv", copies + overlapping(30, 1))
    assert tune(file, 10, "--system", "cosine", "--dev", dev).out.startswith("Ranked by pearson on 30 dev pairs")
    only_copies = tune(file, 10, "--system", "cosine", "--dev", file, "--overwrite")
    assert only_copies.out.startswith("Ranked by pearson on 5 folds")


@pytest.mark.parametrize(
    ("count", "flags", "held_out"),
    [(2000, (), "3 folds"), (600, ("--holdout", 0.1), "the dev pairs and 3 folds")],
)
def test_a_rare_yes_is_calibrated_on_all_its_pairs(tune, count, flags, held_out):
    rows = [(a, b, int(same == 4)) for a, b, same in overlapping(count, 0, [0.25, 0.25, 0.25, 0.2, 0.05, 0])]
    file = write_pairs(tune.folder / "rare.csv", rows)
    tune(file, 10, "--system", "cosine", *flags)
    model, card = mpsim.load(tune.out), (tune.out / "README.md").read_text()
    assert f"{count:,} held-out pairs, {sum(row[2] for row in rows)} of them a yes: {held_out}" in card
    assert model.score([(a, a) for a, _, _ in rows[:50]]).min() > max(0.5, model.threshold)
    assert "Training" not in tune(file, 10, "--system", "cosine", *flags).err
    assert (tune.out / "README.md").read_text() == card


def test_a_precision_reaches_the_best_so_far_and_the_winner_and_holds_until_another_is_given(tune):
    file, test = (tune.pairs(f"{name}.csv", 600, seed, lambda same: int(same > 2)) for seed, name in enumerate("ab"))

    def saved(*flags):
        with suppress(SystemExit):
            tune(file, 0.2, *CHEAP, "--test", test, *flags)
        return mpsim.load(tune.out), (tune.out / "README.md").read_text().count("A precision of 0.")

    tune.stop_after = 3
    so_far, notes = saved("--precision", 0.6)
    assert (notes, "test" in so_far.metrics) == (1, False)
    tune.stop_after = None
    lenient, notes = saved()
    assert notes == 1
    assert lenient.metrics["test"] == lenient.evaluate(test)
    strict, notes = saved("--precision", 0.9)
    assert notes == 1
    assert strict.metrics["test"] == strict.evaluate(test)
    assert 0.6 < lenient.metrics["test"]["precision"] < 0.7 < 0.9 < strict.metrics["test"]["precision"]
