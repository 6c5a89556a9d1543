"""Which other encoders a tuning fetches and tries, and with how many cores."""

from types import SimpleNamespace

import numpy as np
import pytest
from own_pairs import questions, run, write_pairs
from tiny_encoder import tiny_classifier, tiny_encoder

import mpsim
from mpsim import UserError
from mpsim.pipeline.embeddings.settings import EmbeddingSettings
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.tuning.learners import LEARNERS, learner_of


@pytest.fixture
def hub(tune, monkeypatch):
    """A tiny model under each encoder's name. Those whose inputs are `down` can't be had."""
    inputs = {settings.model: name for name, settings in EmbeddingSettings().encoders.items()}
    hub = SimpleNamespace(asked=set(), down=set())

    def download(model, folder, with_modules):
        name = inputs[model]
        hub.asked.add(name)
        if name in hub.down:
            raise UserError(f"The download of {model} failed.")
        return tiny_classifier(tune.folder / name) if name == "reranker" else tiny_encoder(tune.folder / name)

    monkeypatch.setattr("mpsim.pipeline.tuning.learners.LEARNERS", LEARNERS)
    monkeypatch.setattr("mpsim.pipeline.embeddings.transformer.pretrained_encoder.find_model", download)
    return hub


@pytest.fixture
def tried(tune, hub):
    """Tunes with the default systems, and returns the learner of each trial, with any share."""

    def tried(file, minutes, *flags):
        tune.elapsed, tune.ran = 0, []
        tune.done = run("tune", file, "--minutes", minutes, "--out", tune.out, *flags)
        return [f"{learner_of(job.point).name} {job.point.get('train.share', '')}".strip() for job in tune.ran]

    return tried


def test_a_larger_encoder_is_fetched_once_there_is_time_for_it_and_its_results_last(tune, hub, tried):
    file, flags = tune.pairs("pairs.csv", 40), ("--dev", tune.pairs("dev.csv", 40, seed=1))
    assert tried(file, 2.5, *flags) == ["cosine on an encoder", "bi_encoder"]
    assert hub.asked == {"encoder"}
    assert "may bring: bi_encoder on mpnet, bi_encoder on minilm_l12, cross_encoder," in tune.done.out

    assert tried(file, 10, *flags)[:2] == ["bi_encoder on mpnet", "bi_encoder on minilm_l12"]
    assert tune.ran[0].trial.settings["bi_encoder"]["inputs"] == ["mpnet"]
    board = tune.done.out
    assert tried(file, 1, *flags) == []
    assert tune.done.out == board


def test_a_larger_encoder_is_searched_and_can_be_the_winner(tune, hub, tried, monkeypatch):
    complete = Schedule.complete

    def favouring_mpnet(schedule, job, record):
        if "mpnet" in job.trial.inputs:  # whose scores become the labels
            dev = {"dev": schedule.plan.task.dev.gold.tolist()}
            result = record.result.model_copy(update={"predictions": dev, "metrics": {"dev": {"pearson": 1.0}}})
            record = record.model_copy(update={"result": result})
        complete(schedule, job, record)

    monkeypatch.setattr(Schedule, "complete", favouring_mpnet)
    file, flags = tune.pairs("pairs.csv", 40), ("--dev", tune.pairs("dev.csv", 40, seed=1), "--system", "bi_encoder")
    names = tried(file, 12, *flags)
    assert len(names) > 3
    assert set(names[3:]) == {"bi_encoder on mpnet"}
    assert f" {len(names) - 2} " in next(line for line in tune.done.out.splitlines() if "the winner  " in line)
    assert mpsim.load(tune.out).settings["bi_encoder.inputs"] == ["mpnet"]


@pytest.mark.parametrize("is_clear", [True, False])
def test_drawn_settings_replace_the_recipe_only_if_clearly_better(tune, hub, tried, monkeypatch, is_clear):
    complete = Schedule.complete

    def with_scores(schedule, job, record):
        """All err alike on the dev pairs, but a draw gets one of them right, or all."""
        labels = schedule.plan.task.dev.gold
        errors = np.random.default_rng(0).normal(size=len(labels))
        if tune.ran:
            errors[: len(labels) if is_clear else 1] = 0
        metrics = {"dev": {"pearson": np.corrcoef(labels, labels + errors)[0, 1]}}
        result = record.result.model_copy(update={"predictions": {"dev": list(labels + errors)}, "metrics": metrics})
        leads.append(metrics["dev"]["pearson"])
        complete(schedule, job, record.model_copy(update={"result": result}))

    leads = []
    monkeypatch.setattr(Schedule, "complete", with_scores)
    hub.down = {"mpnet", "minilm_l12"}
    tried(tune.pairs("pairs.csv", 40), 8, "--dev", tune.pairs("dev.csv", 40, seed=1), "--system", "bi_encoder")
    assert leads[1] > leads[0]
    winner = tune.ran[is_clear].trial.settings["train"]["learning_rate"]
    assert mpsim.load(tune.out).settings["train.learning_rate"] == winner


def test_naming_the_usual_encoder_keeps_the_others_out(tune, hub, tried):
    named = f"embeddings.encoder.model={EmbeddingSettings().encoder.model}"
    assert tried(tune.pairs("pairs.csv", 40), 5, "--holdout", 0.3, "--set", named)[2] == "cross_encoder"
    assert hub.asked == {"encoder"}


def test_an_encoder_that_cannot_be_had_stops_no_other(tune, hub, tried):
    hub.down = {"mpnet"}
    assert (
        tried(tune.pairs("pairs.csv", 40), 7, "--dev", tune.pairs("dev.csv", 40, seed=1))[2]
        == "bi_encoder on minilm_l12"
    )
    assert tune.done.err.count("Going on without bi_encoder on mpnet. The download of") == 1
    assert "mpnet" not in tune.done.out


def test_a_ranking_tries_a_reranker_with_its_own_head(tune, hub, tried):
    file = write_pairs(tune.folder / "questions.csv", questions(20, 0), ("id", "question", "answer", "label"))
    names = tried(file, 4.5, "--group-column", "id", "--holdout", 0.25)
    assert names == ["cosine on an encoder", "bi_encoder", "cross_encoder on reranker"]
    assert tune.ran[2].trial.settings["cross_encoder"]["head"] == "published"


@pytest.mark.parametrize(("holdout", "shares"), [(0.3, {None, 0.3}), (0, {None})])
def test_short_of_time_it_learns_from_a_share_unless_folds_rank_it(tune, hub, tried, monkeypatch, holdout, shares):
    complete = Schedule.complete

    def favouring_shares(schedule, job, record):
        if "train.share" in job.point:
            result = record.result.model_copy(update={"metrics": {"dev": {"pearson": 1.0}}})
            record = record.model_copy(update={"result": result})
        complete(schedule, job, record)

    def slow_on_all_pairs(costs, trial):
        return 1 if trial.system == "cosine" or "share" in trial.settings["train"] else 1000

    monkeypatch.setattr(Schedule, "complete", favouring_shares)
    monkeypatch.setattr("mpsim.pipeline.sweep.estimate.CostModel.seconds", slow_on_all_pairs)
    monkeypatch.setattr("mpsim.pipeline.tuning.lineup._FEWEST_IN_A_SHARE", 10)
    tried(tune.pairs("pairs.csv", 60), 2.5 if holdout else 10, "--holdout", holdout)
    assert {job.point.get("train.share") for job in tune.ran} == shares
    assert ("Retraining the winner on all" in tune.done.err) == (not holdout)


@pytest.mark.parametrize("is_hopeless", [True, False])
def test_a_rival_gets_all_of_many_pairs_only_if_a_tenth_leaves_it_hope(tune, hub, tried, monkeypatch, is_hopeless):
    complete = Schedule.complete

    def with_scores(schedule, job, record):
        """The default is perfect, and its rivals are too or else get it all backwards."""
        sign = -1 if is_hopeless and learner_of(job.point).name != "bi_encoder" else 1
        dev = {"dev": (sign * schedule.plan.task.dev.gold).tolist()}
        result = record.result.model_copy(update={"predictions": dev, "metrics": {"dev": {"pearson": sign}}})
        complete(schedule, job, record.model_copy(update={"result": result}))

    monkeypatch.setattr(Schedule, "complete", with_scores)
    monkeypatch.setattr("mpsim.pipeline.tuning.lineup._PILOTS_FROM", 100)
    monkeypatch.setattr("mpsim.pipeline.tuning.lineup._FEWEST_IN_A_SHARE", 10)
    hub.down, tune.stop_after = {"mpnet"}, 5
    with pytest.raises(SystemExit):
        tried(tune.pairs("pairs.csv", 120), 60, "--dev", tune.pairs("dev.csv", 40, seed=1))
    ran = [(learner_of(job.point).name, job.point.get("train.share")) for job in tune.ran[1:]]
    last = ("cross_encoder", 0.1) if is_hopeless else ("bi_encoder on minilm_l12", None)
    assert ran == [("bi_encoder", None), ("bi_encoder on minilm_l12", 0.1), ("bi_encoder", 0.1), last]


@pytest.mark.parametrize(
    ("cores", "flags", "threads", "on_ray"),
    [(4, (), 4, False), (4, ("--jobs", 2), 2, True), (64, (), 16, True), (4, ("--system", "cosine"), 1, True)],
)
def test_a_fine_tuning_gets_the_cores_that_train_would(tune, hub, tried, monkeypatch, cores, flags, threads, on_ray):
    def first_round(driver, schedule):
        raise SystemExit(schedule.plan.study.resources.cpus, not driver._in_process)

    monkeypatch.delenv("MPSIM_IN_PROCESS")
    for module in ("tuning.rounds", "trial.runtime"):
        monkeypatch.setattr(f"mpsim.pipeline.{module}.allowed_cores", lambda: cores)
    monkeypatch.setattr("mpsim.pipeline.sweep.driver.Driver.run", first_round)
    with pytest.raises(SystemExit) as stopped:
        tried(tune.pairs("pairs.csv", 40), 1, *flags)
    assert stopped.value.args == (threads, on_ray)
