"""A published reranker or NLI model as a cross-encoder, against what transformers gives for it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny_encoder import MOST_TOKENS, SLIDING, tiny_classifier, tiny_encoder

from mpsim import UserError, load, train
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.transformer.fine_tuning import matching_labels
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import open_encoder
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.systems.registry import find_system, load_weights
from mpsim.pipeline.trial.trial import plan_trial

pytestmark = pytest.mark.slow

NLI = ("contradiction", "entailment", "neutral")
TEXTS = [("w1 w2", "w1 w3"), ("w4", "w5 w6 w7 w8 w9 w10 w11 w12 w13"), ("w2 w9 w1", "Spelt out."), ("w7", "w7")]
BINARY, RANKING, GRADED = Target("binary"), Target("ranking"), Target("graded", 1, 5)
SYSTEM = find_system("cross_encoder")
UNTRAINED = {"train": {"epochs": 1, "learning_rate": 1e-12}}


def as_pairs(texts):
    return Pairs(*([Sentence(text, ()) for text in side] for side in zip(*texts, strict=True)))


def untrained(folder, target):
    pairs = replace(as_pairs(TEXTS), labels=np.array([target.low, target.high] * 2))
    if kind_of(target).grouped:
        pairs = replace(pairs, groups=["q"] * len(pairs))
    training = Training(target, pairs, None, {"encoder": open_encoder(str(folder))}, seed=0)
    return SYSTEM.build(UNTRAINED).fit(training, Runtime())


@torch.no_grad()
def library_logits(folder, texts=TEXTS):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, tokenizer = (each.from_pretrained(folder) for each in (AutoModelForSequenceClassification, AutoTokenizer))
    return torch.cat([model(**tokenizer(a, b, return_tensors="pt")).logits for a, b in texts])


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("Bert", {}),
        ("Roberta", {}),
        ("DebertaV2", {}),
        ("ModernBert", SLIDING | {"classifier_pooling": "mean"}),
        ("Qwen3", {"num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 4}),
    ],
)
def test_a_reranker_starts_as_published(tmp_path, family, config):
    model = untrained(tiny_classifier(tmp_path / "reranker", family=family, **config), RANKING)
    expected = library_logits(tmp_path / "reranker")[:, 0]
    assert expected.std() > 0.01
    np.testing.assert_allclose(model.predict(as_pairs(TEXTS), {}), expected, atol=1e-4)
    model.save(tmp_path)
    loaded = load_weights(SYSTEM.build(UNTRAINED), tmp_path, RANKING, Runtime())
    np.testing.assert_allclose(loaded.predict(as_pairs(TEXTS), {}), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("labels", "target", "expected"),
    [
        (["LABEL_0"], BINARY, lambda logits: logits[:, 0]),
        (["LABEL_0"], GRADED, lambda logits: 1 + 4 * logits[:, 0].sigmoid()),
        (["LABEL_0", "LABEL_1"], BINARY, lambda logits: logits[:, 1] - logits[:, 0]),
        (NLI, Target.of_classes(["ENTAILMENT", "Neutral", "contradiction"]), lambda logits: logits[:, [1, 2, 0]]),
        (NLI, BINARY, lambda logits: logits.softmax(1)[:, 1].logit()),
    ],
)
def test_a_published_head_answers_each_kind_of_task(tmp_path, labels, target, expected):
    model = untrained(tiny_classifier(tmp_path, labels), target)
    np.testing.assert_allclose(model.predict(as_pairs(TEXTS), {}), expected(library_logits(tmp_path)), atol=1e-4)


@pytest.mark.parametrize(
    ("labels", "target", "expected"),
    [
        (["entailment", "not_entailment"], BINARY, [0]),
        (["not_duplicate", "duplicate"], RANKING, [1]),
        (NLI, Target.of_classes(["neutral", "entails"]), [2, 1]),
        (["LABEL_0", "LABEL_1", "LABEL_2"], Target.of_classes("012"), [0, 1, 2]),
        (NLI, Target.of_classes("012"), None),
        (["LABEL_0", "LABEL_1", "LABEL_2"], BINARY, None),
        (["LABEL_0"], Target.of_classes(NLI), None),
        (["NEGATIVE", "POSITIVE"], BINARY, None),
        ([], GRADED, None),
    ],
)
def test_labels_are_matched_by_name(labels, target, expected):
    assert matching_labels(labels, target) == expected


@pytest.mark.parametrize(("target", "combine"), [(RANKING, torch.max), (BINARY, torch.mean)])
def test_the_whole_question_meets_each_part_of_a_long_answer(tmp_path, target, combine):
    question, parts = "w1 w2 w3 w4", [f"w{number} " * (MOST_TOKENS - 7) for number in (5, 6, 7)]
    model = untrained(tiny_classifier(tmp_path), target)
    expected = combine(library_logits(tmp_path, [(question, part) for part in parts]))
    found = model.predict(as_pairs([TEXTS[0], (question, "".join(parts)), TEXTS[1]]), {})
    np.testing.assert_allclose(found[1], expected, atol=1e-4)


def test_a_trial_holds_the_head_and_the_attention_that_it_uses(toy_task, tmp_path):
    def planned(folder, **tuning):
        task = replace(toy_task(), tables={"encoder": open_encoder(str(folder))})
        return plan_trial(SYSTEM, SYSTEM.resolve({"cross_encoder": tuning}), task, seed=1)

    def chosen(folder, **tuning):
        settings = planned(folder, **tuning).settings["cross_encoder"]
        return settings["head"], settings["attention_across"]

    plain, reranker = tiny_encoder(tmp_path / "plain"), tiny_classifier(tmp_path / "reranker")
    unfit = tiny_classifier(tmp_path / "unfit", ["sad", "glad"])
    assert planned(plain).id == planned(plain, head="cosine", attention_across=0.15).id
    assert chosen(reranker) == ("published", 1)
    assert chosen(reranker, head="first_token", attention_across=0.5) == ("first_token", 0.5)
    assert chosen(unfit) == ("cosine", 1)
    with pytest.raises(UserError, match=r"published needs a head for the task's labels, .* has one for sad, glad"):
        planned(unfit, head="published")


def test_a_trained_reranker_learns_and_is_saved_as_one(toy_task, tmp_path):
    pairs, original = toy_task(pairs=64).train, tiny_classifier(tmp_path / "reranker")
    texts = [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
    recipe = {"train.epochs": 30, "train.learning_rate": 3e-3, "train.swap": False}
    settings = recipe | {"embeddings.encoder.model": str(original)}
    train(texts, pairs.gold, system="cross_encoder", set=settings, holdout=0, range=(0, 5), out=tmp_path / "model")
    scores, saved = load(tmp_path / "model").score(texts), tmp_path / "model" / "weights" / "transformer"
    assert np.corrcoef(scores, pairs.gold)[0, 1] > 0.8
    np.testing.assert_allclose(scores, 5 * library_logits(saved, texts)[:, 0].sigmoid(), atol=1e-4)
    before, after = (load_file(folder / "model.safetensors") for folder in (original, saved))
    unchanged = {name for name in before if torch.equal(before[name], after[name])}
    assert unchanged == {name for name in before if name.startswith("bert.embeddings.")}
