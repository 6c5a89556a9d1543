"""Pairs that are not English."""

import pytest
from manual import code_block
from tiny_encoder import tiny_sentence_encoder

from mpsim.pipeline.data.normalisation import plain_text
from mpsim.pipeline.embeddings.settings import EmbeddingSettings


@pytest.mark.slow
def test_the_manual_s_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_sentence_encoder(tmp_path / EmbeddingSettings().multilingual.model)  # a folder goes before the hub's name
    exec(code_block("tasks.md", "Other languages"), names := {})
    translated, unrelated = names["scores"]
    assert 0 <= min(translated, unrelated) < max(translated, unrelated) <= 5
    assert names["model"].score([("¿Qué año?", "¿Qué año?")])[0] > 4


@pytest.mark.parametrize(
    "text",
    [
        "¿Cuántos años tiene el niño del 2º piso? ¡Qué vergüenza!",
        "\u0130stanbul'da \u0131l\u0131k bir g\u00fcn, \u00e7ocuk a\u011fl\u0131yor.",
        "\u0643\u064e\u062a\u064e\u0628\u064e \u0627\u0644\u0648\u0644\u0640\u062f \u0663 \u0643\u062a\u0628\u061f",
    ],
)
def test_an_encoder_gets_a_language_s_own_spelling(text):
    assert plain_text(text) == text
