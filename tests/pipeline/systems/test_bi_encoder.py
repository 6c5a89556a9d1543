"""The systems whose score follows from two sentence vectors, on every kind of task, against sentence-transformers."""

from dataclasses import replace

import numpy as np
import pytest
from tiny_encoder import DIM, MOST_POOLED_TOKENS, tiny_sentence_encoder

from mpsim import UserError, load, train
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.table import unit_rows
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import open_encoder
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.systems.registry import find_system, load_weights
from mpsim.pipeline.trial.trial import plan_trial

pytestmark = pytest.mark.slow

PROMPTS = {"query": "w7 ", "document": "w8 w9 "}
TEXTS = [("w1 w2", "w1 w3"), ("", ""), ("w4", "w1 w2"), ("w5 w6 " * 12, "w6"), ("w1", "Spelt out.")]
AWKWARD = Pairs(*([Sentence(text, ()) for text in side] for side in zip(*TEXTS, strict=True)))
RECIPE = {"epochs": 3, "batch_size": 32, "learning_rate": 3e-3, "l2": 0}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return open_encoder(str(tiny_sentence_encoder(tmp_path_factory.mktemp("tiny"), prompts=PROMPTS)))


@pytest.fixture(scope="module")
def trainings(encoder, toy_task):
    graded, tables = toy_task(pairs=192).train, {"encoder": encoder}
    close = (graded.gold >= 3).astype(float)
    kinds = {
        "graded": (Target("graded", 0, 5), graded),
        "binary": (Target("binary"), replace(graded, labels=close)),
        "classes": (Target.of_classes(["far", "near", "same"]), replace(graded, labels=graded.gold // 2)),
        "ranking": (Target("ranking"), replace(graded, labels=close, groups=[f"q{row // 8}" for row in range(192)])),
    }
    return {kind: Training(target, pairs, None, tables, seed=0) for kind, (target, pairs) in kinds.items()}


def bi_encoder(**recipe):
    return find_system("bi_encoder").build({"train": RECIPE | recipe})


def cosines(a, b):
    return np.vecdot(unit_rows(a), unit_rows(b)).astype(np.float64)


def own_cosines(model, tables):
    return cosines(model.sentence_vectors(AWKWARD.a, tables, queries=True), model.sentence_vectors(AWKWARD.b, tables))


def library_cosines(folder, kind="graded"):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
    first, second = (model.encode_query, model.encode_document) if kind == "ranking" else (model.encode,) * 2
    return cosines(first([a for a, _ in TEXTS]), second([b for _, b in TEXTS]))


@pytest.mark.parametrize("kind", ["graded", "binary", "classes", "ranking"])
def test_learns_each_kind_and_saves_what_the_library_loads(trainings, tmp_path, kind):
    training, rules = trainings[kind], kind_of(trainings[kind].target)
    untrained, model = (
        each.fit(training, Runtime()) for each in (bi_encoder(epochs=1, learning_rate=1e-12), bi_encoder())
    )
    before, after = (
        rules.evaluate(each.predict(training.train, {}), training.train.gold, groups=training.train.groups)
        for each in (untrained, model)
    )
    assert 1 - after[rules.headline] < 0.8 * (1 - before[rules.headline])

    model.save(tmp_path)
    assert {file.suffix for file in tmp_path.rglob("*") if file.is_file()} == {".json", ".safetensors"}
    loaded, outputs = load_weights(bi_encoder(), tmp_path, training.target, Runtime()), model.predict(AWKWARD, {})
    np.testing.assert_allclose(loaded.predict(AWKWARD, {}), outputs, atol=1e-6)
    np.testing.assert_allclose(own_cosines(loaded, {}), library_cosines(tmp_path, kind), atol=1e-6)
    assert hasattr(model, "from_cosines") == (kind != "classes")
    if kind != "classes":
        np.testing.assert_allclose(model.from_cosines(own_cosines(model, {})), outputs, atol=1e-4)
        assert (np.diff(model.from_cosines(np.linspace(-1, 1, 50))) >= 0).all()
    assert len(model.predict(AWKWARD.take([]), {})) == 0


@pytest.mark.parametrize("kind", ["graded", "classes", "ranking"])
def test_the_frozen_cosine_is_the_library_s_with_prompts_for_ranking_alone(trainings, encoder, kind):
    training = trainings[kind]
    model = find_system("cosine").build({"cosine": {"inputs": ["encoder"]}}).fit(training, Runtime())
    expected = library_cosines(encoder.name, kind)
    np.testing.assert_allclose(own_cosines(model, training.tables), expected, atol=1e-6)
    np.testing.assert_allclose(model.predict(AWKWARD, training.tables), model.from_cosines(expected), atol=1e-4)


def test_a_saved_model_s_own_folder_loads_in_the_library(trainings, tmp_path):
    pairs, original = trainings["graded"].train.take(range(32)), tiny_sentence_encoder(tmp_path / "tiny", "cls_token")
    settings = {"embeddings.multilingual.model": str(original), "bi_encoder.inputs": ["multilingual"]}
    texts = [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
    train(texts, pairs.gold, system="bi_encoder", set=settings | {"train.epochs": 1}, out=tmp_path / "model")
    original.rename(tmp_path / "gone")
    model = load(tmp_path / "model")
    expected = model.calibrated.model.from_cosines(library_cosines(tmp_path / "model"))
    np.testing.assert_allclose(model.score(TEXTS), expected, atol=1e-4)
    assert open_encoder(str(tmp_path / "model" / "weights")).dim == DIM


@pytest.mark.parametrize("system", ["cosine", "bi_encoder"])
def test_every_token_of_a_long_text_counts_and_prompts_travel_with_the_model(trainings, tmp_path, system):
    pairs, original = trainings["graded"].train.take(range(32)), tiny_sentence_encoder(tmp_path / "tiny")
    texts = [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
    settings = {"embeddings.encoder": {"model": str(original), "prompts": PROMPTS}, f"{system}.inputs": ["encoder"]}
    recipe = {"train": {"epochs": 1, "learning_rate": 1e-12}} if system == "bi_encoder" else {}
    train(texts, pairs.gold, system=system, set=settings | recipe, out=tmp_path / "model")
    model, opening = load(tmp_path / "model"), "w1 w2 " * MOST_POOLED_TOKENS
    one, other = opening + "w3 " * 30, opening + "w4 " * 30
    repeat, unlike = model.score([(one, one), (one, other)])
    assert unlike < repeat - 0.01

    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(str(original), device="cpu").encode([PROMPTS["query"] + "w1 w2"])
    np.testing.assert_allclose(model.encode(["w1 w2"]), expected, atol=1e-5)


def test_it_finds_a_rare_class_under_a_balanced_loss(encoder):
    random = np.random.default_rng(0)
    a, b = ([" ".join(f"w{word}" for word in random.choice(40, 5)) for _ in range(400)] for _ in range(2))
    labels = (np.arange(400) % 20 == 3).astype(float)
    b = [f"{first} w0" if label else second for first, second, label in zip(a, b, labels, strict=True)]
    pairs = Pairs(*([Sentence(text, ()) for text in side] for side in (a, b)), labels)
    training = Training(Target("binary"), pairs, None, {"encoder": encoder}, seed=0)
    outputs = bi_encoder(epochs=1, balance_classes=True).fit(training, Runtime()).predict(pairs, {})
    assert (outputs[labels == 1] > 0).mean() > 0.9
    assert (outputs[labels == 0] > 0).mean() < 0.2


def test_only_the_trials_that_a_correction_or_a_prompt_changes_get_other_ids(trainings, toy_task, tmp_path):
    def inputs(system, kind, long=None, folder=tmp_path / "tiny", **recipe):
        splits = dict.fromkeys(["train", "dev", "test"], trainings[kind].train)
        if long:
            splits[long] = replace(splits[long], b=[Sentence("w1 " * MOST_POOLED_TOKENS, ()), *splits[long].b[1:]])
        task = replace(toy_task(), target=trainings[kind].target, tables={"encoder": opened[folder]}, **splits)
        spec = find_system(system)
        settings = spec.resolve({system: {"inputs": ["encoder"]}} | ({"train": recipe} if recipe else {}))
        return plan_trial(spec, settings, task, seed=1).inputs

    passage = tiny_sentence_encoder(tmp_path / "passage", prompts={"passage": "w7 "})
    opened = {folder: open_encoder(str(folder)) for folder in (tiny_sentence_encoder(tmp_path / "tiny"), passage)}
    for system in ("cosine", "bi_encoder"):
        assert "corrections" not in inputs(system, "graded", "test")
        assert inputs(system, "graded", "train")["corrections"] == "long-texts"
        assert inputs(system, "graded", folder=passage)["pooling"] == opened[passage].modules_digest
        assert inputs(system, "ranking", folder=passage)["pooling"] != opened[passage].modules_digest
    assert "corrections" not in inputs("cosine", "ranking", "train")
    assert inputs("cosine", "ranking", "dev")["corrections"] == "long-texts"
    assert "corrections" not in inputs("bi_encoder", "binary")
    assert "corrections" not in inputs("bi_encoder", "classes", balance_classes=True)
    assert inputs("bi_encoder", "binary", balance_classes=True)["corrections"] == "balanced-start"


def test_the_pooling_enters_the_ids_of_the_trials_whose_results_it_changes(toy_task, tmp_path):
    def inputs(system, folder):
        spec, task = find_system(system), replace(toy_task(), tables={"encoder": open_encoder(str(folder))})
        return plan_trial(spec, spec.resolve({system: {"inputs": ["encoder"]}}), task, seed=1).inputs

    mean, first = (tiny_sentence_encoder(tmp_path / pooling, pooling) for pooling in ("mean_tokens", "cls_token"))
    assert inputs("cross_encoder", mean) == inputs("cross_encoder", first) == inputs("cosine", mean)
    assert "pooling" in inputs("cosine", first)
    assert inputs("bi_encoder", mean)["pooling"] != inputs("bi_encoder", first)["pooling"]


@pytest.mark.parametrize("system", ["bi_encoder", "cross_encoder"])
def test_word_vectors_can_t_be_fine_tuned(system):
    with pytest.raises(UserError, match=r"inputs must be \[encoder\] or .*, not \[glove\]"):
        find_system(system).build({system: {"inputs": ["glove"]}})
