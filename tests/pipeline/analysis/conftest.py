import csv
import json

import made_up
import numpy as np
import pytest
from typer.testing import CliRunner

from mpsim.model.tasks.calibration import Calibration
from mpsim.pipeline.cli import app
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.data.task import save_splits
from mpsim.pipeline.data.task_files import prepare_task
from mpsim.pipeline.embeddings.table import EmbeddingTable, save_table
from mpsim.pipeline.tracking.outbox import Outbox, PendingRecord
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_task


class Desk:
    """A workspace with a task `mine` from real files, and records of chosen predictions. It opens no MLflow store."""

    def __init__(self, root):
        self.root, self.workspace = root, Workspace(root)

    def write(self, name, rows):
        with (self.root / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)

    def prepare(self, **keys):
        declared = {"folder": ".", "train": "train.csv", "test": "test.csv"} | keys
        self.workspace.params.write_text(json.dumps({"tasks": {"mine": declared}}))
        self.task = prepare_task("mine", load_params(self.workspace.params).tasks["mine"], self.root, None)
        save_splits(self.task, self.workspace.prepared / "mine")
        return self.task

    def embed(self, name, words):
        table = EmbeddingTable({word: row for row, word in enumerate(words)}, np.ones((len(words), 2), "f"), name)
        save_table(table, self.workspace.table_folder("mine", name))

    def record(self, predict, seed=1, tables=(), threshold=0.5, **settings):
        """`predict` gives the scores of some pairs."""
        base, task = made_up.record(task="mine", seed=seed, settings=settings), load_task(self.workspace, "mine")
        inputs = task.digests(tables, parse=False, with_test=True)
        scores = {name: np.asarray(predict(pairs)).tolist() for name, pairs in task.splits.items() if name != "train"}
        calibration = Calibration(threshold=threshold) if task.target.kind == "binary" else None
        parts = {
            "trial": base.trial.model_copy(update={"inputs": inputs, "target": task.target}),
            "result": base.result.model_copy(update={"predictions": scores, "calibration": calibration}),
            "provenance": base.provenance.model_copy(update={"sources": dict.fromkeys(["corpus", *tables], "")}),
        }
        return base.model_copy(update=parts)

    def study(self, name="study", where="here", keys=None, **variants):
        """List each variant's records: as a sweep does `here`, as a `clone` has them, or as `imported` ones."""
        runs = [(variant, record) for variant, records in variants.items() for record in records]
        manifest = made_up.manifest(name, [made_up.entry(one, variant) for variant, one in runs], **(keys or {}))
        if where != "imported":
            folder = self.workspace.manifests if where == "here" else self.workspace.reports / "manifests"
            write_text(folder / f"{name}.json", manifest.model_dump_json())
        if where == "clone":
            lines = "\n".join(record.model_dump_json() for _, record in runs)
            write_text(self.workspace.reports / "records" / f"{name}-001.jsonl", lines)
            return
        for variant, record in runs:
            Outbox(self.workspace.state / "outbox").put(PendingRecord(record=record, studies={name: variant}, time=0))

    def errors(self, *arguments):
        return CliRunner().invoke(app, ["errors", *arguments], catch_exceptions=False).stdout


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mpsim.pipeline.tracking.outbox.os.fsync", lambda _: None)
    return Desk(tmp_path)
