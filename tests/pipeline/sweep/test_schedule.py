"""The schedule against a real store, with invented results in place of training."""

import itertools
import shutil
import socket

import pytest
from scheduling import RATES, peaked, schedule_of, work

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.sweep.schedule import Failure, Schedule
from mpsim.pipeline.tracking import TrackingError


def test_only_new_trials_run_and_long_ones_first(lab):
    variants = {"small": {"set": {"mpcnn.hidden_units": 2}}, "full": {}, "same": {}}
    keys = {"tasks": ["msrvid", "msrp"], "variants": variants}
    ran = work(schedule := schedule_of(lab, **keys))
    assert [(job.trial.task, job.variant) for job in ran] == list(
        itertools.product(["msrp", "msrvid"], ["full", "small"])
    )
    assert len(schedule.manifest().entries) == 6
    assert work(again := schedule_of(lab, **keys)) == []
    assert again.manifest() == schedule.manifest()
    assert [job.trial.seed for job in work(schedule_of(lab, **keys, seeds=[0, 1]))] == [0] * 4
    variants["small"]["set"]["mpcnn.hidden_units"] = 3
    assert [job.variant for job in work(schedule_of(lab, **keys))] == ["small"] * 2


@pytest.mark.parametrize("outcome", ["pruned", "out_of_memory", "diverged"])
def test_no_other_outcome_stands_in_for_a_final_run(lab, outcome):
    work(schedule := schedule_of(lab, variants={"full": {}}), outcome=lambda job: outcome)
    assert outcome.replace("_", " ") in schedule.problems()[0]
    assert len(work(again := schedule_of(lab, variants={"full": {}}))) == 1
    assert again.problems() == []
    assert again.manifest().results != schedule.manifest().results


@pytest.mark.parametrize(("objective", "winner"), [("pearson", 1e-3), ("mse", 1e-4)])
@pytest.mark.usefixtures("outbox_only")
def test_the_winner_is_chosen_by_the_mean_of_its_folds_and_only_then_tested(lab, objective, winner):
    scores = {1e-4: [0.9, 0.1], 1e-3: [0.6, 0.6], 1e-2: [1.0, None]}

    def score(job):
        return scores[job.point["train.learning_rate"]][job.trial.fold.index if job.trial.fold else 0]

    keys = {"grid": {"train.learning_rate": list(scores)}, "folds": 2, "seeds": [7, 8], "objective": objective}
    schedule = schedule_of(lab, **keys)
    ran = work(schedule, lambda job: score(job) or 0, lambda job: "finished" if score(job) else "out_of_memory")
    assert [job.trial.final for job in ran] == [False] * 6 + [True] * 2
    assert [(job.point["train.learning_rate"], job.trial.seed, job.keeps_weights) for job in ran[6:]] == [
        (winner, 7, True),
        (winner, 8, True),
    ]
    assert schedule.problems() == []
    assert not Schedule(schedule.plan, retry=False).queue
    assert [job.point["train.learning_rate"] for job in schedule_of(lab, **keys).queue] == [1e-2]


@pytest.mark.usefixtures("outbox_only")
def test_a_failed_trial_holds_back_the_winner(lab):
    schedule = schedule_of(lab, grid={"train.epochs": [1, 2]})
    schedule.fail(schedule.start_next(), Failure("no luck"))
    assert [job.trial.final for job in work(schedule)] == [False]
    assert "no luck" in schedule.problems()[0]
    assert "no winner is picked" in schedule.problems()[1]


@pytest.mark.usefixtures("outbox_only")
def test_no_winner_is_a_problem_only_if_one_was_to_be_retrained(lab):
    work(schedule := schedule_of(lab, grid={"train.epochs": [1]}), outcome=lambda job: "diverged")
    assert "no winner" in schedule.problems()[0]
    assert schedule_of(lab, grid={"train.epochs": [1]}, seeds=[]).problems() == []


@pytest.mark.parametrize("sampler", ["tpe", "random"])
@pytest.mark.usefixtures("outbox_only")
def test_a_resumed_search_goes_on_as_an_unbroken_one(new_lab, sampler):
    whole, broken = new_lab(), new_lab()
    keys = {"search": RATES, "budget": {"trials": 10}, "sampler": sampler, "pruning": {"factor": 2}}
    work(unbroken := schedule_of(whole, **keys))
    ran = work(interrupted := schedule_of(broken, **keys), limit=4)
    assert interrupted.has_next()
    cut_off = interrupted.start_next()
    ran += work(resumed := schedule_of(broken, **keys))
    assert ran[4].id == cut_off.id
    assert len({job.id for job in ran}) == len(ran) == 11
    assert {record.result.outcome for record in resumed.records.values()} == {"finished", "pruned"}
    assert resumed.manifest() == unbroken.manifest()


def test_a_search_without_its_journal_goes_on_from_its_records(lab):
    keys = {"search": RATES | {"mpcnn.poolings": [["max"], ["min"]]}, "budget": {"trials": 4}, "pruning": {}}
    work(first := schedule_of(lab, **keys))
    shutil.rmtree(lab.workspace.state)
    assert work(second := schedule_of(lab, **keys)) == []
    assert {job.id for job in second.jobs} == {job.id for job in first.jobs}

    write_text(lab.workspace.reports / "manifests" / "study.json", first.manifest().model_dump_json())
    shutil.rmtree(lab.workspace.state, ignore_errors=True)
    assert schedule_of(lab, **keys).manifest() == first.manifest()
    assert not schedule_of(lab, **keys | {"budget": {"minutes": 5}}).has_next()
    assert sum(not job.trial.final for job in work(schedule_of(lab, **keys | {"budget": {"trials": 6}}))) == 2


@pytest.mark.usefixtures("outbox_only")
def test_tpe_learns_from_the_records(lab):
    keys = {"search": RATES, "seeds": [], "sampler": "random", "budget": {"trials": 15}}
    blind = work(schedule_of(lab, **keys))
    informed = work(schedule_of(lab, **keys | {"sampler": "tpe", "budget": {"trials": 23}}))
    assert len(informed) == 8
    assert sum(map(peaked, informed)) / 8 > sum(map(peaked, blind)) / 15 + 0.1


@pytest.mark.usefixtures("outbox_only")
def test_a_search_keeps_its_points_through_a_change_of_range_or_settings(lab):
    keys = {"search": {"train.epochs": {"low": 1, "high": 4}}, "budget": {"trials": 9}, "seeds": []}
    assert sorted(job.point["train.epochs"] for job in work(schedule_of(lab, **keys))) == [1, 2, 3, 4]
    wider = keys | {"search": {"train.epochs": {"low": 3, "high": 5}}}
    assert [job.point["train.epochs"] for job in work(schedule_of(lab, **wider))] == [5]
    assert len(work(schedule_of(lab, **keys, set={"train.l2": 0}))) == 4
    assert not schedule_of(lab, **keys).queue
    assert len(schedule_of(lab, **keys).candidates) == 4


@pytest.mark.usefixtures("outbox_only")
def test_a_search_skips_combinations_that_clash(lab):
    search = {"mpcnn.horizontal": [False, True], "mpcnn.vertical": [False, True]}
    ran = work(schedule_of(lab, search=search, budget={"trials": 4}))
    assert sorted(tuple(job.point.values()) for job in ran[:-1]) == [(False, True), (True, False), (True, True)]
    assert ran[-1].trial.final
    assert not schedule_of(lab, search=search, budget={"trials": 4}).has_next()


@pytest.mark.usefixtures("outbox_only")
def test_pruning_judges_the_first_fold_and_never_a_grid(lab):
    rates = {"train.learning_rate": [1e-5, 1e-4, 1e-3, 1e-2, 0.5]}
    work(schedule := schedule_of(lab, search=rates, budget={"trials": 5}, folds=3, pruning={}))
    outcomes = {tuple(record.result.outcome for record in each.records) for each in schedule.candidates}
    assert outcomes == {("pruned",), ("finished",) * 3}
    pruned = sum(candidate.pruned for candidate in schedule.candidates)
    assert len(work(schedule_of(lab, name="grid", grid=rates, folds=3))) == 3 * pruned


@pytest.mark.parametrize(("objective", "warnings"), [("pearson", 0), ("mse", 1)])
@pytest.mark.usefixtures("outbox_only")
def test_pruning_by_a_score_that_no_epoch_reports_is_warned_of_once(lab, caplog, objective, warnings):
    work(schedule_of(lab, search=RATES, budget={"trials": 2}, seeds=[], pruning={}, objective=objective))
    assert caplog.text.count("pruning has no effect") == warnings
    assert caplog.text.count("'dev_mse' after each epoch, and mpcnn gives `on_epoch` only dev_pearson") == warnings


@pytest.mark.usefixtures("outbox_only")
def test_a_budget_of_time_is_spent_once(lab, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    def takes_a_minute(job):
        Clock.now += 60
        return "finished"

    def points_run(minutes, limit=None):
        ran = work(schedule_of(lab, search=RATES, budget={"minutes": minutes}), outcome=takes_a_minute, limit=limit)
        return sum(not job.trial.final for job in ran)

    monkeypatch.setattr("mpsim.pipeline.sweep.search.time", Clock())
    assert [points_run(3, limit=1), points_run(3), points_run(3), points_run(5)] == [1, 2, 0, 2]


def test_a_newer_journal_is_refused(lab):
    (journal := lab.workspace.state / "searches" / "study.json").parent.mkdir()
    journal.write_text('{"format": 2, "draws": []}')
    with pytest.raises(UserError, match="needs a newer mpsim"):
        schedule_of(lab, search=RATES, budget={"trials": 1})


def test_without_mlflow_new_trials_run_and_old_ones_never_run_again(lab, monkeypatch):
    work(schedule_of(lab, variants={"full": {}}))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(TrackingError):
            schedule_of(lab, variants={"full": {}})
        assert len(work(schedule_of(lab, variants={"full": {}}, seeds=[2]))) == 1
        assert work(waiting := schedule_of(lab, variants={"full": {}}, seeds=[2])) == []
        assert waiting.tracker.waiting() == 1


def test_a_study_lists_the_trials_that_it_shares_with_another(lab):
    (job,) = work(schedule_of(lab, name="first", variants={"full": {}}))
    second = schedule_of(lab, name="second", variants={"base": {}})
    second.flush()
    assert list(second.tracker.read_study("second")) == [job.id]
    assert lab.runs() == [(job.id, "FINISHED")]


def test_the_baseline_keeps_its_weights_and_is_in_the_manifest(lab):
    variants = {"full": {}, "small": {"set": {"mpcnn.hidden_units": 2}}}
    usual, named = schedule_of(lab, variants=variants), schedule_of(lab, variants=variants, baseline="small")
    assert [[job.variant for job in each.jobs if job.keeps_weights] for each in (usual, named)] == [["full"], ["small"]]
    assert [each.manifest().baseline for each in (usual, named)] == ["full", "small"]


def test_a_claim_to_a_papers_tables_is_in_the_manifest_only_if_it_is_made(lab):
    assert schedule_of(lab, variants={"full": {}}).manifest().paper is None
    assert schedule_of(lab, variants={"full": {}}, paper="mpcnn").manifest().paper == "mpcnn"
