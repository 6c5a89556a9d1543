"""Searches that span systems, start from given points or have a deadline, on invented results."""

import json
import time
from pathlib import Path

import made_up
import pytest
from scheduling import RATES, schedule_of, work

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.sweep.estimate import Deadline
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Failure, Schedule
from mpsim.pipeline.sweep.summary import warnings

pytestmark = pytest.mark.usefixtures("outbox_only")

RELEASED = json.loads((Path(__file__).parents[2] / "release" / "draws.json").read_text())
SPANNING = RATES | {"system": {"mpcnn": {"train.epochs": {"low": 4, "high": 12, "step": 4}}, "cosine": {}}}


def by_system(job):
    return 0.9 if job.system.name == "cosine" else job.trial.settings["train"]["learning_rate"] / 2


def with_deadline(lab, seconds, **keys):
    keys = {"search": SPANNING, "seeds": [], "budget": {"trials": 50}} | keys
    return Schedule(Plan(lab.workspace, lab.study(**keys)), deadline=Deadline(time.time() + seconds, slots=1))


@pytest.mark.parametrize("case", RELEASED, ids=["tpe with pruning", "random", "tpe until the space is used up"])
def test_a_released_study_draws_the_points_that_it_drew(lab, case):
    ran = work(schedule_of(lab, **case["study"], seeds=[], start=[]), slots=case["slots"])
    drawn = [list(job.point.values()) for job in ran]
    assert [point[1:] for point in drawn] == [point[1:] for point in case["points"]]
    assert [point[0] for point in drawn] == pytest.approx([point[0] for point in case["points"]], rel=1e-9)


@pytest.mark.parametrize("kind", ["grid", "search"])
def test_steps_give_the_values_that_a_user_would_list(lab, kind):
    keys = {kind: {"mpcnn.dropout": {"low": 0.1, "high": 0.4, "step": 0.1}}, "seeds": []}
    ran = work(schedule_of(lab, **keys, **({"budget": {"trials": 9}} if kind == "search" else {})))
    assert sorted(job.point["mpcnn.dropout"] for job in ran) == [0.1, 0.2, 0.3, 0.4]


def test_points_are_ranked_over_seeds_and_folds_and_the_first_objective_picks_the_winner(lab, caplog):
    scores = {1: [0.9, 0.1], 2: [0.6, 0.6], 3: [0.5, 0.6], 4: [0.7, 0.6]}
    keys = {
        "grid": {"train.epochs": list(scores)},
        "folds": 2,
        "tuning_seeds": [5, 6],
        "second_objective": "model_bytes",
    }
    old = schedule_of(lab, **keys).jobs[4]
    result = made_up.record(0.6).result  # as the first release recorded it, without a cost
    schedule_of(lab, **keys).complete(old, made_up.record().model_copy(update={"trial": old.trial, "result": result}))
    ran = work(
        schedule := schedule_of(lab, **keys), lambda job: scores[job.point["train.epochs"]][job.trial.seed % 5 % 2]
    )
    assert len({job.label for job in ran}) == 16
    assert [each.score for each in schedule.ranking.scored] == pytest.approx([0.65, 0.6, 0.55, 0.5])
    assert [each.second_score for each in schedule.ranking.front] == [4, 3, 1]
    assert (ran[-1].point, schedule.manifest().trials_per_point) == ({"train.epochs": 4}, 4)
    assert caplog.text.count("earlier records without model_bytes") == 1


def test_a_users_file_is_one_of_the_systems_by_its_own_name(lab):
    lab.study(search={"system": ["overlap.py", "cosine"]}, start=[{}], budget={"trials": 2}, seeds=[])
    (lab.workspace.studies / "overlap.py").write_bytes((PACKAGE_ROOT / "examples" / "overlap.py").read_bytes())
    schedule = Schedule(Plan(lab.workspace, lab.workspace.studies / "study.yaml"))
    assert [job.point for job in work(schedule, lambda job: 0.5)] == [{"system": "overlap.py"}, {"system": "cosine"}]
    assert str(lab.root) not in schedule.manifest().model_dump_json()


def test_a_search_spans_systems_after_its_starting_points_and_resumes(new_lab):
    start = [{"system": "cosine", "cosine.inputs": ["pos"]}, {"system": "mpcnn", "train.epochs": 5}]
    keys = {"search": SPANNING, "start": start, "budget": {"trials": 9}, "pruning": {}, "set": {"train.l2": 0}}
    whole, broken = new_lab(), new_lab()
    ran = work(schedule := schedule_of(whole, **keys), by_system)
    points = [job.point for job in ran[:-1]]
    assert points[:2] == start
    assert len(points) == 9
    drawn = [point for point in points[2:] if point != {"system": "cosine"}]
    assert {tuple(point) for point in drawn} == {("system", "train.learning_rate", "train.epochs")}
    assert {point["train.epochs"] for point in drawn} <= {4, 8, 12}
    assert (ran[-1].trial.final, ran[-1].point, ran[-1].keeps_weights) == (True, start[0], True)
    assert warnings(schedule.plan) == []
    assert schedule.plan.reads["sick"] >= {"pos", "glove"}
    # Against the cosine's 0.9, no MP-CNN would survive.
    outcomes = {schedule.records[job.id].result.outcome for job in ran if job.point in drawn}
    assert outcomes == {"finished", "pruned"}
    work(schedule_of(broken, **keys), by_system, limit=5)
    work(resumed := schedule_of(broken, **keys), by_system)
    assert resumed.manifest() == schedule.manifest()
    (broken.workspace.journals / "study.json").unlink()
    assert {job.id for job in schedule_of(broken, **keys).jobs} == {job.id for job in ran}


def test_a_starting_point_is_never_pruned_and_the_defaults_may_win(lab):
    start = [{}, {"train.learning_rate": 1e-5}, {"train.learning_rate": 2e-6}]
    ran = work(schedule := schedule_of(lab, search=RATES, start=start, budget={"trials": 3}, pruning={}))
    assert {record.result.outcome for record in schedule.records.values()} == {"finished"}
    assert (ran[-1].label, ran[-1].point, ran[-1].keeps_weights) == ("sick winner seed 1", {}, True)


def test_a_deadline_passes_over_what_would_not_end_in_time_once_there_is_a_score(lab):
    start = [{"system": "cosine"}, {"system": "mpcnn", "train.epochs": 10**5}, {"system": "mpcnn", "train.epochs": 1}]
    ran = work(with_deadline(lab, 600, start=start), by_system, limit=2)
    assert [job.point for job in ran] == [start[0], start[2]]


@pytest.mark.parametrize("pruning", [None, {}])
def test_a_deadline_drops_the_running_trials_and_a_later_sweep_runs_them(lab, pruning, monkeypatch):
    keys = {"folds": 3, "pruning": pruning, "search": RATES}
    schedule = with_deadline(lab, 600, **keys)
    ran = work(schedule, lambda job: 0.5, limit=4)
    assert schedule.has_next()
    dropped = schedule.start_next()
    with monkeypatch.context() as patch:
        patch.setattr(Deadline, "seconds_left", lambda *_: 0)
        assert schedule.check_time()
    schedule.requeue(dropped)
    schedule.fail(dropped, Failure("stopped"))
    assert (schedule.has_next(), schedule.running, schedule.problems(), schedule.unplanned) == (False, {}, [], 0)
    assert [entry.trial_id for entry in schedule.manifest().entries] == [job.id for job in ran[:3]]

    late = with_deadline(lab, 0, **keys)
    assert not late.has_next()
    assert [candidate.point for candidate in late.candidates] == [ran[0].point]
    assert work(with_deadline(lab, 600, **keys), limit=1)[0].id == dropped.id


def test_a_search_begins_with_the_defaults_in_its_space_and_never_prunes_them(lab):
    keys = {"search": RATES, "budget": {"trials": 3}, "pruning": {"factor": 2}, "seeds": []}
    schedule = schedule_of(lab, **keys, set={"train.learning_rate": 2e-5})
    # The others are quicker, so the defaults meet a rung at which they are behind.
    first, *others = [schedule.start_next() for _ in range(3) if schedule.has_next()]
    assert (first.point, schedule.has_next()) == ({"train.learning_rate": 2e-5}, False)
    scores = zip([*others, first], [0.9, 0.2, 0.1], strict=True)
    pruned = [schedule.should_prune(job, {"epoch": 1, "dev_pearson": score}) for job, score in scores]
    assert pruned == [False, True, False]

    outside = work(schedule_of(lab, name="outside", **keys, set={"train.learning_rate": 2e-6}))
    assert min(job.point["train.learning_rate"] for job in outside) >= 1e-5


def test_a_search_that_finished_without_its_defaults_stays_finished(lab):
    keys = {"search": RATES, "budget": {"trials": 3}}
    ran = work(schedule_of(lab, **keys, start=[]))
    assert {"train.learning_rate": 1e-3} not in [job.point for job in ran]
    assert work(schedule_of(lab, **keys)) == []
