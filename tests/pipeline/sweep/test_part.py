"""Part of a study, from its flags to its report. The trials are recorded beforehand, so no Ray starts."""

import json
import shutil

import made_up
import pytest

from mpsim.pipeline.cli import app
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.report.build import build_report
from mpsim.pipeline.report.merge import import_records
from mpsim.pipeline.sweep.driver import run_sweep
from mpsim.pipeline.sweep.estimate import CostModel, Size
from mpsim.pipeline.sweep.manifests import local_manifests
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.status import dry_run, status
from mpsim.pipeline.sweep.study import WHOLE, InlineStudy, Part
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.paths import Workspace

TABLES = {"tasks": ["sick", "msrvid"], "variants": {"full": {}, "ablation-5": {"set": {"mpcnn.max_window": 1}}}}
TABLE_3 = Part(("msrvid",), ("full",))


@pytest.fixture
def new(tmp_path, monkeypatch):
    """A workspace as `mpsim init` leaves it."""
    shutil.copytree(PACKAGE_ROOT / "sweeps", tmp_path / "sweeps")
    shutil.copy(PACKAGE_ROOT / "params.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mpsim.pipeline.workspace.preparation.download", lambda *_: pytest.fail("a download"))
    return Workspace(tmp_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tables --task msrvd", "--task: .* no task 'msrvd'. Did you mean 'msrvid'"),
        ("tables --task stsb", "runs no task 'stsb'"),
        ("tables --variant ful", "Did you mean 'full'"),
        ("tables --task sick --variant ablation-1", "ablation-1 runs only on msrp"),
        ("tables --task sick --task msrp --variant ablation-1", "none of ablation-1 runs on sick"),
        ("sick-search --variant full", "is a search, which has no variants"),
        ("tables --seeds 1,,x", "expected whole numbers"),
        ("tables --seeds 1,1", "--seeds: .*1 is listed twice"),
        ("tables --seeds -1", "--seeds: .*greater than or equal to 0"),
        ("tables --set train.epoch=1", "with --set, variant full on sick: .*Did you mean 'epochs'"),
        ("sick-grid --set train.epochs=0", "epochs must be at least 1"),
        ("tables --variant full --set mpcnn.inputs=[glov]", "Did you mean 'glove'"),
        ("tables --variant full --set mpcnn.inputs=[fasttext-20]", "Add it to embeddings.fasttext.tasks"),
        ("tables --set embeddings.pos.dim=5", "belongs to an earlier stage"),
        ("tables --set mpcnn.max_window=2", "variant ablation-5 .* sets that itself"),
        ("sick-grid --set mpcnn.max_window=2", "the grid .* sets that itself"),
    ],
)
def test_a_mistake_is_refused_before_any_download(new, line, message):
    with pytest.raises(UserError, match=message):
        app(["sweep", *line.split()], standalone_mode=False)


@pytest.mark.parametrize(
    ("old", "edited", "message"),
    [("folder: data/raw/sick", "folder: own", "own/SICK_train.txt"), ("path: data/raw/spacy", "path: x.vec", "x.vec")],
)
def test_so_is_an_absent_file_of_the_users(new, old, edited, message):
    new.params.write_text(new.params.read_text().replace(old, edited))
    with pytest.raises(UserError, match=f"{message} is missing"):
        run_sweep(new, new.studies / "tables.yaml")


def test_even_where_the_tagger_is_there_and_only_a_corpus_is_to_come(new, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.workspace.preparation._has_tagger", lambda *_: True)
    new.params.write_text(new.params.read_text().replace("folder: data/raw/sick", "folder: own"))
    with pytest.raises(UserError, match=r"own/SICK_train\.txt is missing"):
        run_sweep(new, new.studies / "tables.yaml")


@pytest.mark.parametrize(
    ("keys", "variables", "message"),
    [
        ({"objective": "pearsn"}, {}, "objective: .*Did you mean 'pearson'"),
        ({"second_objective": "speed"}, {}, "second_objective: there is no cost or metric 'speed'"),
        ({"tasks": "msrvid"}, {}, "msrvid has no dev pairs"),
        ({}, {"RAY_ADDRESS": "no port"}, "HOST:PORT"),
        ({}, {"MPSIM_EXPERIMENT_PREFIX": "two\nlines"}, "must be one line"),
    ],
)
def test_so_is_a_mistake_in_how_to_rank_or_where_to_run(new, monkeypatch, keys, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=message):
        run_sweep(new, InlineStudy.of({"tasks": "sick", "grid": {"train.l2": [0]}} | keys, new.root))


@pytest.mark.parametrize(
    ("line", "state", "needs"),
    [
        (
            "tables --variant ablation-1 --seeds 1,4",
            "2 to run\n",
            "msrp; embed glove for msrp; embed paragram for msrp.",
        ),
        ("tables --task msrvid --variant full --set train.l2=0", "10 to run\n", "download msrvid, spacy; preprocess"),
        ("tables --variant full", "23 to run\n", "preprocess sick, msrvid, msrp;"),
        ("tables --variant full --seeds 1,2,3", "9 to run\n", "preprocess sick, msrvid, msrp;"),
        ("sick-grid", "12 to run\n", "download sick, spacy; preprocess sick; embed glove for sick."),
        ("sick-search --seeds 5", "0 to run, then up to", "download sick, spacy;"),
    ],
)
def test_a_dry_run_needs_and_makes_no_data(new, capsys, line, state, needs):
    before = sorted(new.root.rglob("*"))
    app(["sweep", *line.split(), "--dry-run"], standalone_mode=False)
    printed = capsys.readouterr().out
    for words in (f"{line.split()[0]}: 0 finished, {state}", needs, "Time: about", "a rough guess"):
        assert words in printed
    assert sorted(new.root.rglob("*")) == before


def trial_of(system, task="sick", **settings):
    return made_up.record().trial.model_copy(update={"system": system, "task": task, "settings": settings})


def test_an_estimate_follows_the_records_and_grows_with_the_epochs():
    costs = CostModel({"sick": Size.guessed(5000), "other": Size.guessed(500)}, [record := made_up.record(seconds=600)])
    assert costs.seconds(record.trial) == pytest.approx(600)
    assert costs.seconds(trial_of("mpcnn", train={"epochs": 6})) == pytest.approx(1200, rel=0.05)
    assert costs.seconds(trial_of("mpcnn", "other", **record.trial.settings)) == pytest.approx(60, rel=0.05)
    assert (costs.has_timed(trial_of("mpcnn")), costs.has_timed(trial_of("cosine"))) == (True, False)
    # This machine is slow, then, for systems that it hasn't timed too.
    untimed = CostModel({"sick": Size.guessed(5000)}, [])
    slowness = 600 / untimed.seconds(record.trial)
    assert slowness > 2
    assert costs.seconds(trial_of("twin_rnn")) == pytest.approx(slowness * untimed.seconds(trial_of("twin_rnn")))


def test_the_estimate_knows_that_a_base_sized_encoder_is_slower_and_mixed_precision_faster():
    costs = CostModel({"sick": Size.guessed(5000)}, [])
    small, base, mixed = (
        costs.seconds(trial_of("cross_encoder", cross_encoder={"trained_layers": None} | own))
        for own in (
            {"inputs": ["encoder"]},
            {"inputs": ["base_encoder"]},
            {"inputs": ["base_encoder"], "precision": "bfloat16"},
        )
    )
    assert base == pytest.approx(8 * small, rel=0.05)  # as many times the weights in its layers
    assert small < mixed < base
    small, base = (costs.seconds(trial_of("cosine", cosine={"inputs": [name]})) for name in ("encoder", "base_encoder"))
    assert base == pytest.approx(8 * small, rel=0.1)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_estimate_counts_the_dev_pairs_with_every_encoder(encoder):
    trial, size = trial_of("cosine", cosine={"inputs": [encoder]}), Size.guessed(1000)
    plain, with_dev = (CostModel({"sick": each}, []).seconds(trial) for each in (size, Size(*size[:2], size.words)))
    assert with_dev == pytest.approx(2 * plain, rel=0.1)


def sweep(lab, part=WHOLE, score=0.8, **keys):
    """Record what the part lacks with this score, then run it. Returns how many trials it lacked."""
    study = lab.study("tables", **(keys or TABLES))
    schedule, count = Schedule(Plan(lab.workspace, study, part)), 0
    while schedule.has_next():
        job, count = schedule.start_next(), count + 1
        made = made_up.record(score, pairs=32, final=job.trial.final)
        schedule.complete(job, made.model_copy(update={"trial": job.trial}))
    run_sweep(lab.workspace, study, part=part)
    return count


def preview(lab, part=WHOLE):
    return dry_run(Plan(lab.workspace, lab.study("tables", **TABLES), part))


def listed(lab):
    manifests = [one for some in local_manifests(lab.workspace) for one in some]
    return [[(entry.task, entry.variant, entry.seed) for entry in one.entries if entry.final] for one in manifests]


def test_parts_add_up_while_their_settings_hold_and_the_whole_reuses_them(lab):
    assert sweep(lab, TABLE_3) + sweep(lab, Part(("sick",), ("full",))) == 2
    text = preview(lab, Part(variants=("ablation-5",)))
    assert ("must run again" in text, "from this study's records" in text) == (False, True)
    assert sweep(lab, Part(("msrvid",))) == 1
    assert listed(lab) == [[("sick", "full", 1), ("msrvid", "full", 1), ("msrvid", "ablation-5", 1)]]
    shutil.rmtree(lab.workspace.prepared / "sick")
    assert status(lab.workspace) == "tables: 3 finished, 1 to run"
    sweep(lab, TABLE_3)
    assert ("sick", "full", 1) in listed(lab)[0]  # though its data is gone

    sweep(lab, Part(("msrvid",), ("full",), (2,)), **TABLES, set={"train.l2": 0})
    assert listed(lab) == [[("msrvid", "full", 2)]]
    assert sweep(lab, tasks=["msrvid"], variants=TABLES["variants"]) == 0


def test_a_variant_that_is_gone_takes_no_other_out_of_the_parts(lab, caplog):
    caplog.set_level("INFO")
    sweep(lab, Part(("msrvid",)))
    variants = {"full": {"tasks": ["sick", "msrvid", "absent"]}}
    sweep(lab, Part(("msrvid",), seeds=(2,)), **TABLES | {"variants": variants})
    assert listed(lab) == [[("msrvid", "full", 1), ("msrvid", "full", 2)]]
    assert caplog.text.count("Skipping full on 'absent'") == 1


def test_a_dry_run_reads_no_records_of_other_studies(lab):
    Tracker(lab.workspace).record(made_up.record(seconds=600), study="another", variant="full")
    assert "a rough guess" in preview(lab)


def test_the_seeds_of_a_winner_add_up(lab):
    assert [sweep(lab, Part(seeds=(seed,)), grid={"train.l2": [0]}) for seed in (2, 3)] == [2, 1]
    assert sorted(*listed(lab)) == [("sick", "tables", 2), ("sick", "tables", 3)]


def test_other_settings_make_another_study(lab):
    sweep(lab, Part(("msrvid",), ("full",), set={"train.l2": 0}), **TABLES, paper="mpcnn")
    (manifest,), _ = local_manifests(lab.workspace)
    assert (manifest.study[:17], manifest.description, manifest.paper) == (
        "tables-train-l2-0",
        "With train.l2=0.",
        None,
    )


def test_a_part_leaves_the_report_that_came_with_a_clone_until_the_whole_has_run(lab, new_lab, blank_figures):
    sweep(theirs := new_lab(), score=0.7)
    build_report(theirs.workspace, PAPERS)
    reports = shutil.copytree(theirs.workspace.reports, lab.workspace.reports)
    before = {file: file.read_bytes() for file in reports.rglob("*.*")}

    sweep(lab, TABLE_3, score=0.9)
    built = build_report(lab.workspace, PAPERS)
    assert built.page == reports / "parts" / "tables" / "index.html"
    assert ("0.9000" in built.text, "0.7000" in built.text) == (True, False)
    assert {file: file.read_bytes() for file in before} == before

    sweep(lab, own := Part(("msrvid",), ("full",), (2,)), score=0.9)
    build_report(lab.workspace, PAPERS)
    shutil.copytree(reports, (clone := new_lab()).workspace.reports)
    assert "has 1 of these" in preview(clone, own)
    import_records(clone.workspace, clone.workspace.reports)
    assert sweep(clone, own) == 0

    sweep(lab, score=0.9, **TABLES, seeds=[1, 2])
    sweep(lab, TABLE_3, **TABLES, seeds=[1, 2])
    assert build_report(lab.workspace, PAPERS).page == reports / "index.html"
    assert not json.loads((reports / "manifests" / "tables.json").read_bytes())["part"]
    assert not (reports / "parts").exists()
