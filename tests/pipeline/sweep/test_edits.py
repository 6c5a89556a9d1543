"""Results after an edit to a system, its settings or its data, and after an import. No Ray starts."""

import shutil
from dataclasses import replace

import made_up
import pytest

from mpsim.pipeline.api.studies import recorded_trials
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.data.task import load_splits, save_splits
from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.report.build import build_report
from mpsim.pipeline.report.merge import import_records
from mpsim.pipeline.sweep.driver import run_sweep
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.status import status
from mpsim.pipeline.sweep.study import WHOLE, Part
from mpsim.pipeline.upgrade.manifests import fold_part_manifests

SYSTEM = """
from helper import SCALE
from mpsim.systems import MeasureSystem, Needs


class Mine(MeasureSystem):
    def needs(self):
        return Needs(())

    def similarities(self, pairs, tables, runtime):
        return [SCALE * len(sentence.words) for sentence in pairs.a]
"""
OWN = {"tasks": ["sick", "msrvid"], "seeds": [1, 2], "variants": {"full": {"system": "mine.py"}}}
BUILT_IN = OWN | {"variants": {"full": {}}}
SICK, MSRVID = Part(("sick",)), Part(("msrvid",))


@pytest.fixture(autouse=True)
def own_system(lab, blank_figures):
    lab.workspace.studies.mkdir(exist_ok=True)
    (lab.workspace.studies / "mine.py").write_text(SYSTEM)
    (lab.workspace.studies / "helper.py").write_text("SCALE = 1\n")


def edit(lab, file="mine.py", line="SCALE = 2"):
    with (lab.workspace.studies / file).open("a") as source:
        source.write(f"{line}\n")


def record(lab, part, score, keys):
    """Record what the part lacks with this score, as a sweep does before it writes its manifest."""
    schedule = Schedule(Plan(lab.workspace, lab.study("ideas", **keys), part))
    while schedule.has_next():
        job = schedule.start_next()
        made = made_up.record(score, pairs=32, final=job.trial.final)
        schedule.complete(job, made.model_copy(update={"trial": job.trial}))
    return schedule


def sweep(lab, part, score, keys=OWN):
    """Returns the digest of the code that ran."""
    schedule = record(lab, part, score, keys)
    run_sweep(lab.workspace, schedule.plan.source, part=part)
    return schedule.jobs[0].trial.code


def page(lab):
    build_report(lab.workspace, PAPERS)
    return (lab.workspace.reports / "studies" / "ideas" / "README.md").read_text()


def means(lab):
    return recorded_trials(lab.workspace, "ideas").groupby("task")["test_pearson"].mean().to_dict()


@pytest.mark.parametrize("file", ["mine.py", "helper.py"])
def test_parts_before_and_after_an_edit_never_share_a_report(lab, file):
    old = sweep(lab, SICK, 0.6)
    edit(lab, file)
    new = sweep(lab, MSRVID, 0.8)
    text = page(lab)
    assert (f"Code: mine.py {new}." in text, old in text, "0.6000" in text) == (True, False, False)
    assert "have changed since: mine.py on SICK." in text
    assert means(lab) == {"msrvid": 0.8}
    sweep(lab, SICK, 0.7)
    assert "changed since" not in page(lab)
    assert means(lab) == {"msrvid": 0.8, "sick": 0.7}


def test_a_report_says_when_the_source_has_changed_since(lab, caplog):
    code = sweep(lab, WHOLE, 0.6)
    edit(lab, line="# a comment changes nothing")
    assert page(lab).count(f"Code: mine.py {code}.") == 3
    edit(lab, "helper.py")
    assert page(lab).count(f"Code: mine.py {code} (its source has changed since).") == 3
    assert "has changed since" in (lab.workspace.reports / "studies/ideas/tables/results-sick.csv").read_text()
    assert caplog.text.count("mine.py has been edited since these trials ran") == 1
    assert means(lab) == {}
    assert "The latest trials of mine.py are left out" in caplog.text


def test_trials_are_those_of_the_latest_code_and_the_others_come_on_request(lab):
    old = sweep(lab, WHOLE, 0.6)
    edit(lab)
    new = sweep(lab, Part(("sick",), seeds=(1,)), 0.8)
    assert means(lab) == {"sick": 0.8}
    frame = recorded_trials(lab.workspace, "ideas", include_outdated=True)
    assert frame.groupby(["code", "in_manifest", "current"]).size().to_dict() == {
        (old, False, False): 4,
        (new, True, True): 1,
    }


@pytest.mark.parametrize("first", [WHOLE, SICK, Part(seeds=(2, 3))])
def test_other_settings_outdate_every_earlier_task_and_seed(lab, first):
    sweep(lab, first, 0.6, BUILT_IN)
    changed = BUILT_IN | {"set": {"train.l2": 0}}
    sweep(lab, Part(("msrvid",), seeds=(1,)), 0.8, changed)
    assert means(lab) == {"msrvid": 0.8}
    sweep(lab, WHOLE, 0.8, changed)
    assert means(lab) == {"msrvid": 0.8, "sick": 0.8}


def test_a_part_adds_its_seeds_to_the_whole_until_that_runs_again(lab):
    sweep(lab, WHOLE, 0.9, BUILT_IN)
    sweep(lab, Part(seeds=(3,)), 0.6, BUILT_IN)
    assert (means(lab), lab.manifest("ideas").part) == (pytest.approx({"msrvid": 0.8, "sick": 0.8}), False)
    sweep(lab, WHOLE, 0.7, BUILT_IN)
    assert means(lab) == {"msrvid": 0.9, "sick": 0.9}


def test_parts_that_add_up_to_the_whole_give_its_manifest_and_an_undone_edit_brings_its_trials_back(lab):
    sweep(lab, MSRVID, 0.6, BUILT_IN)
    assert lab.manifest("ideas").part
    sweep(lab, SICK, 0.6, BUILT_IN)
    added_up = lab.manifest("ideas")
    sweep(lab, WHOLE, 0.6, BUILT_IN)
    assert lab.manifest("ideas") == added_up
    sweep(lab, SICK, 0.8, BUILT_IN | {"set": {"train.l2": 0}})
    assert (means(lab), lab.manifest("ideas").part) == ({"sick": 0.8}, True)
    sweep(lab, SICK, 0.6, BUILT_IN)
    assert lab.manifest("ideas") == added_up


def test_an_outdated_variant_that_shared_its_trials_comes_on_request(lab):
    keys = {"variants": {"full": {}, "idea": {}}}
    sweep(lab, WHOLE, 0.6, keys)
    for _ in range(2):
        sweep(lab, WHOLE, 0.8, {"variants": {"full": {}, "idea": {"set": {"train.l2": 0}}}})
    frame = recorded_trials(lab.workspace, "ideas", include_outdated=True)
    rows = [["full", 0.6, True], ["idea", 0.8, True], ["idea", 0.6, False]]
    assert frame[["variant", "test_pearson", "current"]].to_numpy().tolist() == rows


def test_other_pairs_outdate_their_task(lab):
    sweep(lab, SICK, 0.6)
    task = load_splits(lab.workspace.prepared / "sick")
    save_splits(replace(task, train=task.train.take(range(40))), lab.workspace.prepared / "sick")
    sweep(lab, MSRVID, 0.8)
    assert means(lab) == {"msrvid": 0.8}


def test_without_a_manifest_the_latest_settings_are_current(lab):
    record(lab, SICK, 0.6, BUILT_IN)
    record(lab, Part(("sick",), seeds=(1,)), 0.8, BUILT_IN | {"set": {"train.l2": 0}})
    assert means(lab) == {"sick": 0.8}


@pytest.mark.parametrize(
    ("keys", "imported", "changed"),
    [
        (OWN, "4 finished, 0 to run", "0 finished, 4 to run"),
        (
            {"grid": {"train.l2": [0, 0.1]}},
            "3 finished, 0 to run",
            "0 finished, 2 to run, then 1 final run of the best configuration",
        ),
        ({"grid": [{}, {"train.l2": 0}], "seeds": []}, "2 finished, 0 to run", "0 finished, 2 to run"),
        (
            {"search": {"train.l2": {"low": 0, "high": 0.1}}, "budget": {"trials": 2}},
            "3 finished, 0 to run",
            "0 finished, 0 to run, then up to 2 configurations to try and 1 final run of the best configuration",
        ),
    ],
)
def test_status_counts_imported_trials_before_the_data_is_prepared(lab, new_lab, keys, imported, changed):
    sweep(lab, WHOLE, 0.6, keys)
    build_report(lab.workspace, PAPERS)
    clone = new_lab()
    shutil.rmtree(clone.workspace.prepared)
    shutil.copytree(lab.workspace.studies, clone.workspace.studies)
    import_records(clone.workspace, lab.workspace.reports)
    assert status(clone.workspace) == f"ideas: {imported}"
    edit(clone)
    clone.study("ideas", **keys | ({} if keys is OWN else {"set": {"mpcnn.max_window": 1}}))
    assert status(clone.workspace) == f"ideas: {changed}"


@pytest.mark.parametrize(
    ("part_first", "changes", "expected"),
    [
        (False, {}, {"msrvid": 0.6, "sick": 0.7}),
        (False, {"set": {"train.l2": 0}}, {"sick": 0.9}),
        (True, {"set": {"train.l2": 0}}, {"msrvid": 0.6, "sick": 0.6}),
    ],
)
def test_a_released_parts_manifest_joins_the_wholes_unless_the_study_was_edited(lab, part_first, changes, expected):
    target, old = lab.workspace.manifests / "ideas.json", lab.workspace.manifests / "parts" / "ideas.json"
    runs = [(target, WHOLE, 0.6, BUILT_IN), (old, Part(("sick",), seeds=(3,)), 0.9, BUILT_IN | changes)]
    texts = {}
    for file, part, score, keys in reversed(runs) if part_first else runs:
        sweep(lab, part, score, keys)
        texts[file] = target.read_text()
        target.unlink()
    write_text(target, texts[target])
    folded = []
    for _ in range(2):  # as after a kill before the part's file was deleted
        write_text(old, texts[old])
        fold_part_manifests(lab.workspace)
        folded.append(lab.manifest("ideas"))
    assert folded[0] == folded[1]
    assert len(folded[0].entries + folded[0].outdated) == 5
    assert (means(lab), old.parent.exists()) == (pytest.approx(expected), False)
