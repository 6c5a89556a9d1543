"""Exported models: their scores without mpsim, and in it without torch."""

import json
import os
import pickle
import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_pairs import directed, overlapping, questions, run, write_pairs, write_vectors
from tiny_encoder import SLIDING, tiny_classifier, tiny_encoder, tiny_sentence_encoder

import mpsim
from mpsim.pipeline.data.normalisation import plain_text

pytestmark = pytest.mark.slow

PAIRS = [
    ("wak wbl", "wak wcm wdn"),
    ("w1 w2 w3 w4 w5 w6", "w1"),
    ("w7", "w7"),
    ("", "w3"),
    ("w3", ""),
    ("w1 [SEP] w2", "[CLS] w1"),
    ("\ufb01n\u2026 2\u00bd w\u200b1", "\uff57\uff11 n\u00ba \u732b"),
]
ROWS = {
    "graded": [(a[:11], b[:11], 1 + label) for a, b, label in overlapping(40, 0)],
    "binary": [(a[:11], b[:11], int(label > 2)) for a, b, label in overlapping(40, 0)],
    "classes": directed(40, 0),
    "ranking": [(a[:11], b[:11], label) for _, a, b, label in questions(12, 0)],
    "retrieval": [(a[:11], b[:11]) for a, b, _ in overlapping(40, 0)],
}
ENCODERS = {
    "bert": tiny_encoder,
    "roberta": lambda folder: tiny_encoder(folder, architecture="RobertaModel", max_position_embeddings=520),
    "sliding": lambda folder: tiny_encoder(folder, architecture="ModernBertModel", **SLIDING),
    "prompts": lambda folder: tiny_sentence_encoder(folder, "cls_token", {"query": "w9 ", "document": "w8 '"}),
    "reranker": tiny_classifier,
    "two labels": lambda folder: tiny_classifier(folder, ("no", "yes")),
    "nli": lambda folder: tiny_classifier(folder, ("contradiction", "entailment", "neutral")),
    "sides": lambda folder: tiny_classifier(folder, ("second", "neither", "first")),
}
CASES = [
    ("cross_encoder", "graded", "bert"),
    ("cross_encoder", "classes", "roberta"),
    ("cross_encoder", "binary", "sliding"),
    ("cross_encoder", "binary", "nli"),
    ("cross_encoder", "ranking", "reranker"),
    ("cross_encoder", "graded", "bert", "first_token"),
    ("bi_encoder", "graded", "bert"),
    ("bi_encoder", "binary", "prompts"),
    ("bi_encoder", "classes", "bert"),
    ("bi_encoder", "retrieval", "prompts"),
    ("cosine", "graded", "bert"),
    ("cosine", "classes", "bert"),
    ("cosine", "ranking", "prompts"),
]
CROSS, BI = CASES[0], CASES[6]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def train(system, kind, encoder, head=None):
        root = tmp_path_factory.mktemp(system)
        settings = {"embeddings.encoder.model": str(ENCODERS[encoder](root / "encoder"))}
        settings |= {"cosine.inputs": ["encoder"]} if system == "cosine" else {"train.epochs": 1}
        settings |= {"train.learning_rate": 0.003} if system != "cosine" else {}
        settings |= {"cross_encoder.head": head} if head else {}
        reading = {"group_column": 1} if kind == "ranking" else {}
        return mpsim.train(ROWS[kind], system=system, set=settings, out=root / "model", threads=1, **reading)

    return train


@pytest.fixture(scope="module")
def exported(trained):
    @cache
    def export(*case, int8=False):
        out = trained(*case).folder.with_name("int8" if int8 else "onnx")
        run("export", trained(*case).folder, "--onnx", *["--int8"] * int8, "--out", out, "--threads", 1)
        return out

    return export


def program(folder, pairs):
    """The lines of the folder's README, for these pairs."""
    lines = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    assert len(list(filter(None, lines.splitlines()))) <= 10
    return re.sub(r"(?m)^pairs = .*", lambda _: f"pairs = {pairs!a}", lines)


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_the_readme_and_mpsim_give_the_models_scores_and_vectors(case, trained, exported, monkeypatch):
    model, folder, found = trained(*case), exported(*case), {}
    monkeypatch.chdir(folder)
    exec(program(folder, PAIRS), found)
    loaded, expected, texts = mpsim.load(folder), model.score(PAIRS), [a for a, _ in PAIRS]

    assert np.ptp(expected) > 0.003
    assert found["scores"] == pytest.approx(expected, abs=1e-4)
    assert loaded.score(PAIRS) == pytest.approx(expected, abs=1e-4)
    assert loaded.score(PAIRS[:1]) == pytest.approx(expected[:1], abs=1e-4)
    assert (loaded.threshold, loaded.classes) == (model.threshold, model.classes)
    for queries in (True, False):
        assert loaded.encode(texts, queries=queries) == pytest.approx(model.encode(texts, queries=queries), abs=1e-4)
    assert loaded.encode(["w1"]) == pytest.approx(model.encode(["w1"]), abs=1e-4)
    if case[0] != "cross_encoder":
        assert found["vectors"][::2] == pytest.approx(model.encode(texts, queries=True), abs=1e-4)
    by = model.classes[0] if model.classes else None
    ours, theirs = (each.duplicates(["w1 w2", "w3", "w1 w4 w5", "wak"], 6, by=by) for each in (loaded, model))
    assert ours["score"].to_numpy() == pytest.approx(theirs["score"].to_numpy(), abs=1e-4)


@pytest.mark.parametrize("case", [CROSS, BI], ids="-".join)
def test_an_environment_with_only_onnxruntime_and_tokenizers_gives_the_scores(case, trained, exported, tmp_path):
    for name in ("onnxruntime", "tokenizers", "numpy"):
        package = os.path.dirname(__import__(name).__file__)  # noqa: PTH120
        (tmp_path / name).symlink_to(package)
    script = f"import sys; sys.path.append({str(tmp_path)!r})\n{program(exported(*case), PAIRS)}print(scores.tolist())"
    command = [sys.executable, "-I", "-S", "-c", script]  # without site-packages
    printed = subprocess.run(command, cwd=exported(*case), capture_output=True, text=True, check=True).stdout
    assert json.loads(printed) == pytest.approx(trained(*case).score(PAIRS), abs=1e-3)


@pytest.mark.parametrize("case", [CROSS, BI], ids="-".join)
def test_int8_is_close_and_a_score_does_not_depend_on_its_neighbours(case, trained, exported):
    folder = exported(*case, int8=True)
    model, expected = mpsim.load(folder), trained(*case).score(PAIRS)
    assert 1e-5 < np.abs(model.score(PAIRS) - expected).max() < 0.1
    assert [model.score([pair])[0] for pair in PAIRS] == pytest.approx(model.score(PAIRS), abs=1e-4)
    assert re.search(r"in int8 differ from the original model's by [\d.e-]+ on", (folder / "README.md").read_text())


def test_the_commands_import_no_torch(exported, tmp_path):
    write_pairs(tmp_path / "pairs.csv", ROWS["graded"])
    (tmp_path / "texts.txt").write_text("w1 w2\nw3\nw1 w2\n")
    script = """
import sys
from mpsim.pipeline.cli import app
from mpsim.pipeline.saved.mlflow_model import _load_pyfunc
for model in sys.argv[1:]:
    _load_pyfunc(model)
    for command, *rest in [
        ["score", "w1", "w2", "--device", "auto"], ["evaluate", "pairs.csv"], ["compare", model, "pairs.csv"],
        ["index", "texts.txt", "--out", "index"], ["search", "index", "w1"], ["duplicates", "index", "--clusters"],
    ]:
        app([command, model, *rest], standalone_mode=False)
print(sorted(sys.modules.keys() & {"torch", "transformers", "spacy", "gensim", "numba", "onnx"}))
"""
    command = [sys.executable, "-c", script, exported(*CROSS), exported(*BI, int8=True)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("\n[]\n"), done.stderr


def test_a_forked_child_scores_and_exits(exported):
    script = """
import os, signal, sys, mpsim
model = mpsim.load(sys.argv[1], threads=2)
expected = model.score([("w1", "w2")])
if not os.fork():
    signal.alarm(60)
    sys.exit(any(model.score([("w1", "w2")]) != expected))
sys.exit(os.wait()[1] != 0)
"""
    assert subprocess.run([sys.executable, "-c", script, exported(*BI)]).returncode == 0


def test_the_readme_has_the_threshold_and_the_limit_and_a_longer_text_gets_a_warning(trained, exported, caplog):
    case = ("bi_encoder", "binary", "prompts")
    card, model = (exported(*case) / "README.md").read_text(), mpsim.load(exported(*case))
    assert f"above {trained(*case).threshold!r} is a yes" in card
    assert "Length limit: 32 tokens" in card
    assert model.score([("w1 " * 50, "w2")]) == model.score([("w1 " * 29, "w2")])
    assert "reads 32 tokens, so some of these texts are cut off" in caplog.text


def test_an_exported_model_is_pickled_copied_and_overwritten(trained, exported, tmp_path):
    model = mpsim.load(exported(*BI))
    model.save(tmp_path / "copy")
    for copy in (pickle.loads(pickle.dumps(model)), mpsim.load(tmp_path / "copy")):
        assert copy.score(PAIRS) == pytest.approx(model.score(PAIRS), abs=1e-6)
    run("export", trained(*CROSS).folder, "--onnx", "--out", tmp_path / "copy", "--overwrite")
    assert mpsim.load(tmp_path / "copy").system == "cross_encoder"


@pytest.mark.parametrize("int8", [[], ["--int8"]])
def test_a_graph_with_other_scores_is_not_saved(int8, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.trained.onnx.graphs._calibrated", lambda model, outputs: outputs + 0.3)
    with pytest.raises(mpsim.UserError, match=r"Nothing was exported.* by 0\.3\d? on average"):
        run("export", trained(*BI).folder, "--onnx", *int8, "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_mistakes_are_refused(trained, exported, tmp_path, monkeypatch):
    vectors = {"embeddings.glove.path": str(write_vectors(tmp_path / "vectors.txt"))}
    mpsim.train(overlapping(40, 0), system="cosine", set=vectors, out=tmp_path / "words")
    model, out = trained(*BI).folder, ("--out", tmp_path / "out")
    for message, arguments in {
        "this is a cosine on word vectors": ["export", tmp_path / "words", "--onnx", *out],
        "exported already": ["export", exported(*BI), "--onnx", "--int8", *out],
        "Add --onnx": ["export", model, "--int8", *out],
        "holds a trained model": ["export", model, "--onnx", "--out", model, "--overwrite"],
        "no export gives back": ["export", exported(*BI), "--out", model, "--overwrite"],
        "can't be trained": ["train", write_pairs(tmp_path / "p.csv", ROWS["graded"]), "--start", exported(*BI), *out],
    }.items():
        with pytest.raises(mpsim.UserError, match=message):
            run(*arguments)
    with pytest.raises(mpsim.UserError, match="Another model encoded"):
        trained(*BI).search("w1", mpsim.load(exported(*BI, int8=True)).index(["w2"]))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(mpsim.UserError, match=re.escape("pip install '.[onnx]'")):
        mpsim.load(exported(*BI))


@cache
def bare_tokenizer():
    from tokenizers import Tokenizer, models, processors

    from mpsim.pipeline.trained.onnx.tokenizer import exported_tokenizer

    original = Tokenizer(models.WordLevel({"<s>": 0, "</s>": 1, "a": 2, "b": 3}, "a"))
    original.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))
    return Tokenizer.from_str(exported_tokenizer(original, 16, 1).to_str())


def test_the_tokenizer_marks_the_second_text_of_robertas_pairs():
    encoding = bare_tokenizer().encode("a", "b")
    assert (encoding.ids, encoding.type_ids) == ([0, 2, 1, 1, 3, 1], [0, 0, 0, 0, 1, 1])


def test_the_tokenizer_replaces_every_character_that_mpsim_does():
    text = "\n".join(chr(code) for code in range(32, sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    assert bare_tokenizer().normalizer.normalize_str(text) == plain_text(text)


PIECES = [*"a2 .²½™…º\u0645\u200c\u200d\u200b\ufe0f\u00a0\ufb01\u314b\U0001f600", "\uff76\uff9e", "e\u0301"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_the_tokenizer_normalises_as_mpsim_does(text):
    assert bare_tokenizer().normalizer.normalize_str(text) == plain_text(text)


@pytest.mark.parametrize(
    "case",
    [
        ("cross_encoder", "graded", "bert", "first_token"),
        ("cross_encoder", "binary", "roberta", "first_token"),
        ("cross_encoder", "ranking", "reranker"),
        ("cross_encoder", "binary", "two labels"),
        ("cross_encoder", "classes", "sides"),
    ],
    ids="-".join,
)
def test_sentence_transformers_gives_the_scores_of_a_cross_encoder_with_a_usual_head(case, trained):
    from sentence_transformers import CrossEncoder

    model, pairs = trained(*case), PAIRS[:3]
    theirs = CrossEncoder(str(model.folder), local_files_only=True).predict(pairs, apply_softmax=bool(model.classes))
    assert theirs == pytest.approx(model.score(pairs), abs=1e-4)
    assert mpsim.load(model.folder).score(pairs) == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("case", [CROSS, ("cross_encoder", "binary", "nli")], ids="-".join)
def test_a_cross_encoder_that_it_would_score_wrongly_is_not_offered_to_it(case, trained):
    assert not (trained(*case).folder / "modules.json").exists()
