"""Variants that are a search's winner, on invented results."""

import json
import shutil

import pytest
from scheduling import RATES, schedule_of, work

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.sweep.manifests import write_manifest
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Failure, Schedule
from mpsim.pipeline.sweep.stages import download_used
from mpsim.pipeline.sweep.status import dry_run, status
from mpsim.pipeline.sweep.study import InlineStudy, Part
from mpsim.pipeline.workspace.params import load_params

pytestmark = pytest.mark.usefixtures("outbox_only")

GRID = {"grid": {"train.learning_rate": [1e-4, 1e-2, 0.5]}, "set": {"train.l2": 0.25}}
VARIANTS = {"full": {}, "tuned": {"winner": "hunt"}}


def finished(schedule, **keys):
    work(schedule, **keys)
    write_manifest(schedule.plan, schedule.manifest())
    return schedule


def tuned(lab, **keys):
    return schedule_of(lab, variants={"tuned": {"winner": "hunt", **keys}}).jobs[0].trial


def test_a_winner_is_the_trial_of_its_final_run_and_takes_more_settings(lab):
    search = finished(schedule_of(lab, name="hunt", search=RATES, budget={"trials": 3}, set={"train.l2": 0.25}))
    assert tuned(lab) == search.finals[0].trial
    train = tuned(lab, set={"train.learning_rate": 0.125}).settings["train"]
    assert (train["learning_rate"], train["l2"]) == (0.125, 0.25)


def test_a_users_file_wins_a_search_that_has_no_file(lab):
    write_text(lab.root / "own" / "overlap.py", (PACKAGE_ROOT / "examples" / "overlap.py").read_text())
    keys = {"tasks": ["sick"], "grid": {"system": ["mpcnn", "own/overlap.py"]}, "set": {"train.share": 0.5}}
    plan = Plan(lab.workspace, InlineStudy.of(keys, lab.root, "hunt"))
    search = finished(Schedule(plan), score=lambda job: float(job.system.name == "overlap.py"))
    assert tuned(lab) == search.finals[0].trial
    assert (tuned(lab).system, tuned(lab).settings["train"]) == ("overlap.py", {"share": 0.5})


def test_a_clone_ranks_the_exports(new_lab):
    search, clone = finished(schedule_of(new_lab(), name="hunt", **GRID, seeds=[])), new_lab()
    reports = clone.workspace.reports
    write_text(reports / "manifests" / "hunt.json", search.manifest().model_dump_json())
    write_text(reports / "records" / "hunt.jsonl", "\n".join(one.model_dump_json() for one in search.records.values()))
    shutil.copytree(search.plan.workspace.studies, clone.workspace.studies)
    assert (
        tuned(clone) == search.plan.final_jobs(search.plan.configure_point({"train.learning_rate": 1e-2}), [1])[0].trial
    )


def test_a_study_waits_for_an_unfinished_search(lab):
    search = schedule_of(lab, name="hunt", **GRID, seeds=[])
    search.fail(search.start_next(), Failure("no luck"))
    finished(search)
    file, remedy = lab.study(variants=VARIANTS), "hunt has not finished.*: mpsim sweep hunt"
    with pytest.raises(UserError, match=f"variant tuned: winner: {remedy}"):
        Plan(lab.workspace, file).prepare()
    for text in (dry_run(Plan(lab.workspace, file)), status(lab.workspace, file)):
        assert "study: 0 finished, 1 to run\n" in text
        assert "mpsim sweep hunt" in text
    assert len(Schedule(Plan(lab.workspace, file, Part(variants=("full",))).prepare()).queue) == 1


def test_a_search_that_was_edited_after_it_ran_gives_its_new_winner(lab):
    lab.run(lab.study("hunt", system="cosine", grid={"train.share": [0.25, 0.5]}, seeds=[]))
    lab.study("hunt", system="cosine", grid={"train.share": [0.75]}, seeds=[])
    [job] = lab.run(lab.study(variants={"tuned": {"winner": "hunt"}})).jobs
    assert job.trial.settings["train"]["share"] == 0.75


def test_dvc_runs_a_listed_search_first_and_refuses_an_unlisted_one(lab, monkeypatch):
    lab.study("hunt", system="cosine", grid={"cosine.scale": ["line", "curve"]}, seeds=[])
    file = lab.study(system="cosine", variants=VARIANTS)
    params = json.loads(lab.workspace.params.read_text())
    lab.workspace.params.write_text(json.dumps(params | {"studies": ["study"]}))
    with pytest.raises(UserError, match="Or add hunt to `studies`"):
        download_used(lab.workspace, load_params(lab.workspace.params))
    lab.workspace.params.write_text(json.dumps(params | {"studies": ["study", "hunt"]}))
    with pytest.raises(UserError, match="hunt has not finished"):
        lab.run(file)
    monkeypatch.setenv("DVC_STAGE", "sweep@study")
    assert [job.variant for job in lab.run(file).jobs] == ["full", "tuned"]


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"winner": "hunts"}, "there is no study 'hunts'. Did you mean 'hunt'"),
        ({"winner": "study"}, "study is no grid or search"),
        ({"winner": "hunt", "system": "cosine"}, "a winner brings its own system"),
    ],
)
def test_a_winner_that_cannot_be_is_refused(lab, variant, message):
    lab.study("hunt", **GRID)
    with pytest.raises(UserError, match=message):
        Plan(lab.workspace, lab.study(variants={"tuned": variant}))
