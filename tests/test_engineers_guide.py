"""The engineer's guide, followed as it is written."""

import re
import shlex

import pandas
import pytest
from own_pairs import overlapping, run, write_pairs
from tiny_encoder import tiny_encoder

import mpsim
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.embeddings.settings import EmbeddingSettings

GUIDE = (PACKAGE_ROOT / "docs/own-data.md").read_text("utf-8")


@pytest.mark.slow
def test_the_guide_leads_from_a_spreadsheet_to_a_model_that_runs_without_mpsim(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_encoder(tmp_path / EmbeddingSettings().encoder.model)  # a folder comes before a name on the hub
    rows = [(f"the {a}", f"the {b}", label) for a, b, label in overlapping(140, 0)]
    pandas.DataFrame(rows[:100], columns=["First", "Second", "Rating"]).to_excel("pairs.xlsx", index=False)
    write_pairs(tmp_path / "check.csv", rows[100:], ("First", "Second", "Rating"))
    products = [("001", rows[0][0], "9.5"), ("002", "7 7 7 7", "3"), ("003", rows[0][0], "9")]
    write_pairs(tmp_path / "products.csv", products, ("sku", "title", "price"))
    monkeypatch.setattr("mpsim.pipeline.trained.auto.encoder_for", lambda pairs: ("encoder", "these are no words"))

    printed, variables = {}, {}
    for language, text in re.findall(r"```(sh|python)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            exec(text, variables)
        for line in re.findall(r"(?m)^mpsim (.*)", text):
            command, _, file = line.partition(" > ")
            printed[command.split()[0]] = run(*shlex.split(command)).out
            if file:
                (tmp_path / file).write_text(printed[command.split()[0]])

    assert "baseline_pearson" in printed["train"]
    assert len(pandas.read_csv("scored.csv")) == 40
    clusters = pandas.read_csv("clusters.csv", dtype=str)
    assert clusters["id"].tolist() == ["001", "002", "003"]
    assert clusters["cluster"][0] == clusters["cluster"][2]
    assert "shipped" in printed["compare"]
    pair = ("A man is playing a guitar.", "Someone plays an instrument.")
    assert variables["scores"] == pytest.approx(mpsim.load("my-model").score([pair]), abs=0.1)
