"""Searches that span systems, start from given points or are steered, with invented results in place of training."""

import json
from pathlib import Path

import made_up
import pytest
from scheduling import RATES, schedule_of, work

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Failure, Schedule
from mpsim.pipeline.sweep.summary import warnings

pytestmark = pytest.mark.usefixtures("outbox_only")

RELEASED = json.loads((Path(__file__).parents[2] / "release" / "draws.json").read_text())
SPANNING = RATES | {"system": {"mpcnn": {"train.epochs": {"low": 4, "high": 12, "step": 4}}, "cosine": {}}}


def by_system(job):
    return 0.9 if job.system.name == "cosine" else job.trial.settings["train"]["learning_rate"] / 2


class Steering:
    seconds_left = 60

    """Refuses and focuses as the test tells it to."""

    def __init__(self, *partial, refuses=lambda point: False):
        self.partial, self.refuses, self.over = list(partial), refuses, False

    def on_results(self, schedule):
        pass

    def focus(self, schedule):
        return self.partial

    def admits(self, schedule, point):
        return not self.refuses(point)

    def is_over(self, schedule):
        return self.over


def steered(lab, steering, **keys):
    keys = {"search": SPANNING, "seeds": [], "budget": {"trials": 50}} | keys
    return Schedule(Plan(lab.workspace, lab.study(**keys)), steering=steering)


@pytest.mark.parametrize("case", RELEASED, ids=["tpe with pruning", "random", "tpe until the space is used up"])
def test_a_released_study_draws_the_points_that_it_drew(lab, case):
    ran = work(schedule := schedule_of(lab, **case["study"], seeds=[]), slots=case["slots"])
    drawn = [list(job.point.values()) for job in ran]
    assert [point[1:] for point in drawn] == [point[1:] for point in case["points"]]
    assert [point[0] for point in drawn] == pytest.approx([point[0] for point in case["points"]], rel=1e-9)
    manifest = schedule.manifest().model_dump()
    assert list(manifest) == [
        "format",
        "study",
        "description",
        "kind",
        "objective",
        "folds",
        "space",
        "entries",
        "results",
    ]
    assert list(manifest["space"]["train.epochs"]) == ["low", "high", "log", "integer"]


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
    old = schedule_of(lab, **keys).candidates[1].jobs[0]
    result = made_up.record(0.6).result  # as the first release recorded it, without a cost
    schedule_of(lab, **keys).storage.add(
        old, made_up.record().model_copy(update={"trial": old.trial, "result": result})
    )
    ran = work(
        schedule := schedule_of(lab, **keys), lambda job: scores[job.point["train.epochs"]][job.trial.seed % 5 % 2]
    )
    assert len({job.label for job in ran}) == 16
    assert [each.score for each in schedule.ranking] == pytest.approx([0.65, 0.6, 0.55, 0.5])
    assert [each.second_score for each in schedule.front] == [4, 3, 1]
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


def test_steering_passes_over_a_refused_point_and_completes_the_first_partial_one_that_it_can(lab):
    start = [{"system": "mpcnn"}, {"system": "cosine"}]
    steering = Steering(refuses=lambda point: point == start[0])
    schedule = steered(lab, steering, start=start)
    assert schedule.has_next()
    assert (first := schedule.start_next()).point == start[1]
    assert first.keeps_weights
    assert not schedule.has_next()
    steering.refuses = lambda point: point.get("train.epochs") == 12
    steering.partial = [{"system": "cosine"}, {"train.epochs": 12}, {"system": "mpcnn", "train.epochs": 8}]
    ran = work(schedule, by_system, limit=3)
    assert [job.point.get("train.epochs") for job in ran] == [None, 8, 8]
    assert [candidate.point for candidate in schedule.candidates][:2] == start[::-1]


@pytest.mark.parametrize("pruning", [None, {}])
def test_a_search_that_is_over_drops_its_trials_until_they_are_admitted_again(lab, pruning):
    keys = {"folds": 3, "pruning": pruning, "search": RATES}
    schedule = steered(lab, steering := Steering({}), **keys)
    ran = work(schedule, lambda job: 0.5, limit=4)
    assert schedule.has_next()
    dropped = schedule.start_next()
    steering.over = True
    assert schedule.check_time()
    steering.over = False
    schedule.requeue(dropped)
    schedule.fail(dropped, Failure("stopped"))
    assert schedule.check_time()
    assert (schedule.has_next(), schedule.running, schedule.problems(), schedule.unplanned) == (False, {}, [], 0)
    assert [entry.trial_id for entry in schedule.manifest().entries] == [job.id for job in ran]

    refusing = steered(lab, Steering(refuses=lambda point: True), **keys)
    assert not refusing.has_next()
    assert [candidate.point for candidate in refusing.ranking] == [ran[0].point]
    assert [job.id for job in work(steered(lab, Steering(), **keys))][::2] == [dropped.id]

    schedule.complete(dropped, made_up.record().model_copy(update={"trial": dropped.trial}))
    assert (schedule.has_next(), schedule.jobs[-1], len(schedule.ranking)) == (False, dropped, 1)
