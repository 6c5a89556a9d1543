import os
import re
import shutil
import subprocess

import pytest
from made_up import entry, manifest, record, scored, task

from mpsim.pipeline.cli import records as commands
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.data.task import save_splits
from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.report.build import build_report
from mpsim.pipeline.report.merge import import_records
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.paths import Workspace

pytestmark = pytest.mark.slow

MINE = task("mine", 30)
RECORDS = {"tables": [record(0.81), record(0.83, seed=1)], "extra": [scored(MINE, "full", seed) for seed in (1, 2)]}


def list_in_manifest(workspace, study, records):
    write_text(workspace.manifests / f"{study}.json", manifest(study, list(map(entry, records))).model_dump_json())


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("reported"))
    workspace.params.write_text("studies: [tables]")
    write_text(workspace.studies / "tables.yaml", "")
    save_splits(MINE, workspace.prepared / "mine")
    for study, records in RECORDS.items():
        list_in_manifest(workspace, study, records)
        for one in records:
            Tracker(workspace).record(one, study=study, variant="full")
    build_report(workspace, PAPERS)
    return workspace


@pytest.fixture
def workspace(reported, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(reported.root, tmp_path / "copy"))
    return Workspace.at()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_study_that_has_not_run_here_keeps_its_exports(workspace, reported):
    (workspace.manifests / "tables.json").unlink()
    build_report(workspace, PAPERS)
    assert contents(workspace.reports) == contents(reported.reports)


@pytest.mark.parametrize(("epochs", "shown"), [(3, {"tables", "extra"}), (2, set())])
@pytest.mark.usefixtures("blank_figures")
def test_an_experiments_metrics_lack_results_of_other_settings(workspace, monkeypatch, capsys, epochs, shown):
    workspace.params.write_text(f"studies: [tables]\ntrain: {{epochs: {epochs}}}")
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "HEAD")
    build_report(workspace, PAPERS)
    assert read_yaml(workspace.reports / "metrics.json").keys() == shown
    assert ("metrics.json leaves out tables on sick" in capsys.readouterr().err) == (not shown)


def test_what_was_derived_from_gold_labels_outlives_them_and_its_lack_shows(workspace, reported):
    page = workspace.reports / "studies" / "extra" / "README.md"
    shutil.rmtree(workspace.prepared)
    (workspace.manifests / "extra.json").unlink()
    build_report(workspace, PAPERS)
    assert contents(workspace.reports) == contents(reported.reports)
    assert "not derived" not in page.read_text()
    (workspace.reports / "derived.json").unlink()
    build_report(workspace, PAPERS)
    assert "not derived" in page.read_text()


def test_derived_figures_of_a_newer_format_are_refused_and_kept(workspace):
    (workspace.reports / "derived.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match=r"derived\.json: format 2 needs a newer mpsim"):
        build_report(workspace, PAPERS)
    assert (workspace.reports / "derived.json").read_text() == '{"format": 2}'


def test_a_moved_workspace_reports_the_same_bytes(workspace, reported, mpsim):
    shutil.rmtree(workspace.reports)
    printed = mpsim("report").stdout
    assert contents(workspace.reports) == contents(reported.reports)
    for words in ("Table 4", "0.8200 ± 0.0141", str(workspace.reports / "index.html")):
        assert words in printed


def test_the_exports_alone_give_everything_else_without_mlflow_or_torch(workspace, reported, mpsim):
    exports = [workspace.reports / name for name in ("records", "manifests", "derived.json")]
    for path in [*workspace.root.iterdir(), *workspace.reports.iterdir()]:
        if path not in (workspace.params, workspace.reports, *exports):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    log = mpsim(
        "report", "--from-exports", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONIOENCODING": "ascii"}
    ).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"mlflow", "torch", "pydantic"} == {"pydantic"}
    assert contents(workspace.reports) == contents(reported.reports)


@pytest.mark.usefixtures("blank_figures")
def test_stale_files_go_and_the_users_own_stay(workspace):
    own = workspace.reports / "predictions" / "notes.csv"
    own.write_text("mine")
    for folder in (workspace.manifests, workspace.reports / "manifests"):
        (folder / "extra.json").unlink()
    build_report(workspace, PAPERS)
    assert sorted(path.name for path in own.parent.iterdir()) == ["notes.csv", "sick.csv"]
    assert not (workspace.reports / "studies").exists()


@pytest.mark.usefixtures("blank_figures")
def test_a_run_that_mlflow_lacks_shows_as_missing_and_fails_with_the_remedy(workspace, capsys):
    list_in_manifest(workspace, "tables", [*RECORDS["tables"], record(seed=2)])
    with pytest.raises(UserError, match=r"lacks 1 run of study 'tables'.*mpsim sweep sweeps/tables.yaml"):
        commands.report()
    assert "(2 of 3 seeds)" in capsys.readouterr().out
    assert "(2 of 3 seeds)" in (workspace.reports / "README.md").read_text()


def test_a_lost_database_leaves_the_exports_and_they_mend_it(workspace, reported):
    (workspace.root / "mlflow.db").unlink()
    with pytest.raises(UserError, match="mpsim import"):
        build_report(workspace, PAPERS)
    assert contents(workspace.reports) == contents(reported.reports)
    assert import_records(workspace, workspace.reports) == (4, 0)
    build_report(workspace, PAPERS)
    assert contents(workspace.reports) == contents(reported.reports)


def test_a_fresh_clone_keeps_its_reports(workspace, reported):
    shutil.rmtree(workspace.manifests)
    with pytest.raises(UserError, match="--from-exports"):
        build_report(workspace, PAPERS)
    assert contents(workspace.reports) == contents(reported.reports)


@pytest.mark.usefixtures("blank_figures")
def test_a_listed_study_is_named_if_it_was_started_and_has_not_finished(workspace, capsys, caplog):
    workspace.params.write_text("studies: [tables, later, never]")
    Tracker(workspace).record(record(seed=9), study="later", variant="full")
    build_report(workspace, PAPERS)
    assert "never" not in caplog.text.replace(str(workspace.root), "")
    assert "study 'later' has not finished" in caplog.text
    assert not capsys.readouterr().out


def test_an_import_merges_by_id_and_changes_no_finished_result(reported, tmp_path):
    tracker, mine = Tracker(other := Workspace(tmp_path)), record(0.1)
    tracker.record(mine, study="own", variant="full")
    tracker.record(record(seed=1, outcome="pruned"), study="own", variant="full")
    assert import_records(other, reported.root) == (3, 1)
    assert import_records(other, reported.reports) == (0, 4)
    assert tracker.read_study("tables") == {one.trial.id: one for one in (mine, RECORDS["tables"][1])}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "tables-001.jsonl, line 2 is damaged"),
        (lambda text: re.sub('"format":.', '"format":9', text), "line 1: format 9 needs a newer mpsim"),
    ],
)
def test_a_damaged_export_imports_nothing(workspace, tmp_path, damage, message):
    file = workspace.reports / "records" / "tables-001.jsonl"
    file.write_text(damage(file.read_text()))
    with pytest.raises(UserError, match=message):
        import_records(Workspace(tmp_path / "other"), workspace.reports)
    assert not (tmp_path / "other").exists()


@pytest.mark.slow
def test_dvc_shows_the_metrics_and_plots(workspace):
    from ruamel.yaml import YAML

    stages = read_yaml(PACKAGE_ROOT / "dvc.yaml")
    YAML().dump({key: stages[key] for key in ("metrics", "plots")}, workspace.root / "dvc.yaml")
    (workspace.root / ".dvc").mkdir()
    (workspace.root / ".dvc" / "config").write_text("[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n")
    metrics, plots = (
        subprocess.run(["dvc", what, "show", "--json"], check=True, capture_output=True, text=True).stdout
        for what in ("metrics", "plots")
    )
    assert '"test_pearson": 0.82' in metrics
    assert all(f"curves/{name}/tables.sick.csv" in plots for name in ("train_loss", "dev_score"))
    assert '"errors"' not in plots


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ({"extra": "mpcn"}, "Study 'extra': there is no paper 'mpcn'. Did you mean 'mpcnn'"),
        ({"extra": "mpcnn", "tables": "mpcnn"}, "Study 'tables': 'paper: mpcnn' is taken by study 'extra'"),
    ],
)
def test_a_study_cannot_claim_an_unknown_paper_or_a_taken_one(workspace, claims, message):
    for study, paper in claims.items():
        claim = manifest(study, list(map(entry, RECORDS[study])), paper=paper)
        write_text(workspace.manifests / f"{study}.json", claim.model_dump_json())
    with pytest.raises(UserError, match=message):
        build_report(workspace, PAPERS)
