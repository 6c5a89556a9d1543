"""optuna.db, as Optuna itself reads it."""

import optuna
import pytest
from scheduling import RATES, peaked, schedule_of, work

from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.sweep.optuna_db import shown_in_optuna, update_optuna_db
from mpsim.pipeline.sweep.schedule import Failure

pytestmark = pytest.mark.usefixtures("outbox_only")

SEARCH = {"search": RATES | {"mpcnn.poolings": [["max"], ["min", "mean"]]}, "pruning": {"factor": 2}}


def load(lab, name="study"):
    return optuna.load_study(study_name=name, storage=f"sqlite:///{lab.workspace.optuna_db}")


def states(study):
    return [trial.state.name for trial in study.trials]


def contents(study):
    return [(each.state, each.values, each.params, each.intermediate_values, each.user_attrs) for each in study.trials]


def test_a_search_is_shown_as_it_runs_and_again_after_a_kill_a_loss_and_an_import(lab, tmp_path, caplog):
    keys = SEARCH | {"budget": {"trials": 6}}
    killed = schedule_of(lab, **keys)
    assert not lab.workspace.optuna_db.exists()
    (never_left := shown_in_optuna(killed)).__enter__()
    work(killed, limit=2)
    assert killed.has_next()
    killed.should_prune(killed.start_next(), {"epoch": 1, "dev_pearson": 0.25})
    running = load(lab).trials[-1]
    assert (running.number, running.state.name, running.intermediate_values) == (2, "RUNNING", {1: 0.25})

    with shown_in_optuna(schedule := schedule_of(lab, **keys)):
        work(schedule, limit=2)
        lab.workspace.optuna_db.unlink()
        work(schedule)
    study, best = load(lab), schedule.ranking.best
    assert [each.user_attrs["trial_ids"] for each in study.trials] == [[job.id] for job in schedule.jobs[:-1]]
    outcomes = [schedule.records[job.id].result.outcome for job in schedule.jobs[:-1]]
    assert states(study) == [{"finished": "COMPLETE", "pruned": "PRUNED"}[outcome] for outcome in outcomes]
    assert "pruned" in outcomes
    assert (study.best_value, study.metric_names) == (max(map(peaked, schedule.jobs)), ["pearson"])
    assert study.best_trial.intermediate_values == dict.fromkeys([1, 2, 3], best.score)
    assert study.best_params["train.learning_rate"] == best.point["train.learning_rate"]
    assert {each.params["mpcnn.poolings"] for each in study.trials} == {'["max"]', '["min", "mean"]'}
    assert not caplog.text

    shown = contents(study)
    write_text(tmp_path / "imported" / "manifests" / "study.json", schedule.manifest().model_dump_json())
    lab.workspace.optuna_db.write_text("not a database, but long enough to be read as one " * 9)
    update_optuna_db(lab.workspace, tmp_path / "imported")
    assert "was damaged" in caplog.text
    assert contents(load(lab)) == shown
    assert {each.duration.total_seconds() for each in load(lab).trials} == {2.5}
    del never_left


def test_systems_with_different_ranges_and_two_objectives_share_one_study(lab):
    systems = {"mpcnn": {"train.epochs": {"low": 2, "high": 4}}, "twin_rnn": {"train.epochs": [7, 9]}, "cosine": None}
    start = [{"system": "cosine", "cosine.inputs": ["pos"]}, {"system": "mpcnn", "train.epochs": 30}]
    keys = {"search": {"system": systems}, "start": start, "second_objective": "model_bytes", "seeds": []}
    with shown_in_optuna(schedule := schedule_of(lab, **keys, budget={"trials": 6}, tuning_seeds=[1, 2])):
        work(schedule, lambda job: job.trial.seed / 4, limit=6)
        work(schedule, lambda job: 0, lambda job: "diverged", limit=2)
        for _ in range(3):
            assert schedule.has_next()
            job = schedule.start_next()
            if len(schedule.failures) < 2:
                schedule.fail(job, Failure("no luck"))
    study = load(lab)
    assert [each.user_attrs["outcome"] for each in study.trials] == [*["finished"] * 3, "diverged", "failed", "stopped"]
    assert states(study) == ["COMPLETE"] * 3 + ["FAIL"] * 3
    assert [each.params for each in study.trials[:2]] == [start[0] | {"cosine.inputs": '["pos"]'}, start[1]]
    assert study.trials[2].params["train.epochs"] in (7, 9)
    assert [each.values for each in study.best_trials] == [
        [each.score, each.second_score] for each in schedule.ranking.front
    ]
    assert study.best_trials[0].values[0] == 0.375


@pytest.mark.parametrize("trouble", ["taken", "folder"])
def test_trouble_with_the_file_stops_no_search_and_costs_the_user_no_study(lab, caplog, trouble):
    if trouble == "taken":
        optuna.create_study(study_name="study", storage=f"sqlite:///{lab.workspace.optuna_db}").ask()
    else:
        lab.workspace.optuna_db.mkdir()
    with shown_in_optuna(schedule := schedule_of(lab, **SEARCH, budget={"trials": 2})):
        assert len(work(schedule)) == 3
    assert "optuna.db is not up to date" in caplog.text
    assert states(load(lab)) == ["RUNNING"] if trouble == "taken" else lab.workspace.optuna_db.is_dir()
