from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_encoder import DIM, LAYERS, MOST_TOKENS, SLIDING, tiny_encoder

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training import checkpoint
from mpsim.model.training.loop import seeded
from mpsim.model.transformer.networks import has_bfloat16
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import open_encoder
from mpsim.pipeline.systems.cross_encoder import CrossEncoderSystem
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.systems.registry import find_system, load_weights
from mpsim.pipeline.trial.trial import plan_trial

pytestmark = pytest.mark.slow

TEXTS = [
    ("w1 w2", "w1 w3"),
    ("", ""),
    ("w4", ""),
    ("你好", "[SEP]"),
    ("w5 w6 " * MOST_TOKENS, "w6"),
    ("w1", "Spelt out."),
]
AWKWARD = Pairs(*([Sentence(text, ()) for text in side] for side in zip(*TEXTS, strict=True)))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return open_encoder(str(tiny_encoder(tmp_path_factory.mktemp("tiny"))))


@pytest.fixture(scope="module")
def model(encoder, toy_task):
    return fit(encoder, toy_task(), settings())


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path)
    return tmp_path


def settings(train=None, **tuning):
    recipe = {"epochs": 1, "batch_size": 32, "learning_rate": 3e-3, "l2": 0} | (train or {})
    return CrossEncoderSystem.Settings(cross_encoder=tuning, train=recipe)


def fit(encoder, task, chosen, seed=0, **runtime):
    training = Training(task.target, task.train, task.dev, {"encoder": encoder}, seed)
    return CrossEncoderSystem(chosen).fit(training, Runtime(**runtime))


def load(folder):
    return load_weights(CrossEncoderSystem(settings()), folder, Target("graded", 0, 5), Runtime())


@pytest.mark.parametrize(
    ("binary", "metric", "tuning"),
    [(False, "pearson", {}), (True, "accuracy", {}), (False, "pearson", {"precision": "bfloat16"})],
)
def test_learns(encoder, toy_task, binary, metric, tuning):
    task = toy_task(binary=binary, pairs=400, dev=False)
    models = (fit(encoder, task, settings(recipe, **tuning)) for recipe in ({"learning_rate": 1e-12}, {"epochs": 5}))
    before, after = (kind_of(task.target).evaluate(each.predict(task.train, {}), task.train.gold) for each in models)
    assert after[metric] > before[metric] + 0.2


def test_plain_fine_tuning_learns_and_is_saved_with_its_embeddings(encoder, toy_task, tmp_path):
    task = toy_task(pairs=64, dev=False)
    chosen = settings({"epochs": 40, "swap": False}, head="first_token", attention_across=1, update_embeddings=True)
    (model := fit(encoder, task, chosen)).save(tmp_path)
    assert np.corrcoef(model.predict(task.train, {}), task.train.gold)[0, 1] > 0.8
    loaded = load_weights(CrossEncoderSystem(chosen), tmp_path, task.target, Runtime())
    alone = [loaded.predict(AWKWARD.take([row]), {})[0] for row in range(len(AWKWARD))]
    np.testing.assert_allclose(model.predict(AWKWARD, {}), alone, atol=1e-3)


def test_the_first_token_head_scores_as_a_linear_layer_on_the_library_s_first_vector(encoder, toy_task, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    task = toy_task(pairs=32, dev=False)
    (model := fit(encoder, task, settings(head="first_token", attention_across=1))).save(tmp_path)
    tokenizer, transformer = (each.from_pretrained(tmp_path / "transformer") for each in (AutoTokenizer, AutoModel))
    texts = [[sentence.text for sentence in side] for side in (task.train.a, task.train.b)]
    first = transformer(**tokenizer(*texts, padding=True, return_tensors="pt")).last_hidden_state[:, 0].detach()
    logits = torch.nn.functional.linear(first, **load_file(tmp_path / "head.safetensors"))
    np.testing.assert_allclose(model.predict(task.train, {}), 5 * logits.sigmoid()[:, 0], atol=1e-4)


@pytest.mark.parametrize("head", ["cosine", "first_token"])
def test_every_word_of_a_long_pair_counts(encoder, toy_task, head):
    model = fit(encoder, toy_task(pairs=64, dev=False), settings(head=head))
    words = ["w1"] * (2 * MOST_TOKENS)
    edited = [[*words[:at], "w2", *words[at + 1 :]] for at in range(0, len(words), MOST_TOKENS // 3)]
    first = [Sentence(" ".join(each), ()) for each in (words, *edited)]
    original, *others = model.predict(Pairs(first, [Sentence("w3", ())] * len(first)), {})
    assert original not in others


def test_bfloat16_changes_the_training_and_not_the_scoring(encoder, model, toy_task, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    (mixed := fit(encoder, toy_task(), settings(precision="bfloat16"))).save(tmp_path)
    assert not np.array_equal(mixed.predict(AWKWARD, {}), model.predict(AWKWARD, {}))
    np.testing.assert_array_equal(mixed.predict(AWKWARD, {}), load(tmp_path).predict(AWKWARD, {}))


def test_a_cpu_that_lacks_bfloat16_trains_in_float32(encoder, model, toy_task, monkeypatch, caplog):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": False})
    asked = fit(encoder, toy_task(), settings(precision="bfloat16"))
    np.testing.assert_array_equal(asked.predict(AWKWARD, {}), model.predict(AWKWARD, {}))
    assert not caplog.text


def test_a_card_that_only_emulates_bfloat16_lacks_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert not has_bfloat16(torch.device("cuda"))


def test_modernbert_keeps_its_sliding_window_under_damped_attention(tmp_path):
    transformer = open_encoder(str(tiny_encoder(tmp_path, 0, "ModernBertModel", **SLIDING))).load()
    words = [f"w{number}" for number in range(40)]
    pairs = [transformer.tokens(" ".join(words[:length]), " ".join(words[-length:])) for length in (20, 2)]
    published = [transformer.model(torch.tensor(pair.ids)[None]).last_hidden_state[0] for pair in pairs]
    torch.testing.assert_close(transformer.reader(pairs, 1 - 1e-9), torch.cat(published), atol=1e-5, rtol=0)
    assert not torch.allclose(transformer.reader(pairs, 0.15), torch.cat(published), atol=1e-4)


def test_a_model_of_the_first_format_reads_long_pairs_as_it_was_trained_to(model, saved, tmp_path_factory):
    save_file(load_file(saved / "head.safetensors"), saved / "older", {"format": "1"})
    (saved / "older").replace(saved / "head.safetensors")
    (older := load(saved)).save(again := tmp_path_factory.mktemp("again"))
    is_long = [len(a) > MOST_TOKENS for a, _ in TEXTS]
    np.testing.assert_array_equal(~np.isclose(older.predict(AWKWARD, {}), model.predict(AWKWARD, {})), is_long)
    np.testing.assert_array_equal(load(again).predict(AWKWARD, {}), older.predict(AWKWARD, {}))


def test_only_the_trials_that_a_correction_changes_name_it(encoder, toy_task, tmp_path):
    def corrections(encoder, length, second=1, **tuning):
        spec, task = find_system("cross_encoder"), toy_task(dev=False)
        pair = Pairs([Sentence("w1 " * length, ())], [Sentence("w2 " * second, ())], np.ones(1))
        task = replace(task, train=pair, tables={"encoder": encoder})
        return plan_trial(spec, spec.resolve({"cross_encoder": tuning}), task, seed=1).inputs.get("corrections")

    assert corrections(encoder, MOST_TOKENS - 4) is None
    assert corrections(encoder, MOST_TOKENS - 3) == "long-pairs"
    assert corrections(encoder, MOST_TOKENS, MOST_TOKENS) is None  # both are still cut
    modern = open_encoder(str(tiny_encoder(tmp_path, 0, "ModernBertModel", **SLIDING)))
    assert corrections(modern, 9) == "sliding-window"
    assert corrections(modern, 9, attention_across=1) is None


def test_scores_lie_on_the_range_of_the_target(encoder, model, toy_task):
    task = toy_task()
    wide = Pairs(task.train.a, task.train.b, task.train.gold * 20 - 30)
    moved = fit(encoder, replace(task, target=Target("graded", -30, 70), train=wide), settings())
    np.testing.assert_allclose(moved.predict(AWKWARD, {}), model.predict(AWKWARD, {}) * 20 - 30, atol=0.05)


def test_padding_and_batch_change_no_score(model):
    alone = [model.predict(AWKWARD.take([row]), {})[0] for row in range(len(AWKWARD))]
    np.testing.assert_allclose(model.predict(AWKWARD, {}), alone, atol=1e-4)
    assert model.predict(AWKWARD.take([]), {}).shape == (0,)


def test_attention_across_governs_how_much_one_sentence_changes_the_other(encoder):
    transformer = encoder.load()

    def change(attention_across):
        one, other = (transformer.reader([transformer.tokens("w1", b)], attention_across)[1] for b in ("w2", "w3"))
        return (one - other).norm()

    assert 0 < change(0.01) < change(0.3) < change(1)


@pytest.mark.parametrize(("trained_layers", "embeddings"), [(1, False), (None, False), (LAYERS + 1, False), (1, True)])
def test_only_the_chosen_parts_of_a_copy_are_trained(encoder, toy_task, tmp_path, trained_layers, embeddings):
    vectors = encoder.token_vectors(["w1 w2"], "cpu", 1)
    fit(encoder, toy_task(dev=False), settings(trained_layers=trained_layers, update_embeddings=embeddings)).save(
        tmp_path
    )
    encoder.save(tmp_path / "original")
    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("original", "transformer"))
    changed = {".".join(name.split(".")[:3]) for name in before if not torch.equal(before[name], after[name])}
    top = {f"encoder.layer.{number}" for number in range(LAYERS)[-(trained_layers or LAYERS) :]}
    assert changed == top | {name for name in before if embeddings and name.startswith("embeddings.")}
    np.testing.assert_array_equal(encoder.token_vectors(["w1 w2"], "cpu", 1), vectors)


def test_a_seed_repeats_its_result_and_so_does_a_resumed_run(encoder, toy_task, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    task, chosen, shares = toy_task(), settings({"epochs": 2}, dropout=True), []
    first = fit(encoder, task, chosen, checkpoint=tmp_path / "rolling")
    resumed = fit(encoder, task, chosen, checkpoint=tmp_path / "rolling", on_progress=shares.append)
    assert shares[0] > 0.5
    np.testing.assert_array_equal(first.predict(task.dev, {}), resumed.predict(task.dev, {}))
    for other in (fit(encoder, task, chosen, seed=1), fit(encoder, task, settings({"epochs": 2}))):
        assert not np.allclose(first.predict(task.dev, {}), other.predict(task.dev, {}))


def test_a_saved_model_stands_alone(model, saved):
    assert CrossEncoderSystem(settings()).scoring_needs().tables == ()
    assert {file.suffix for file in saved.rglob("*") if file.is_file()} == {".json", ".safetensors"}
    np.testing.assert_array_equal(load(saved).predict(AWKWARD, {}), model.predict(AWKWARD, {}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda head: head.write_bytes(b"half"), "damaged"),
        (lambda head: save_file({"weight": torch.zeros(1, 2)}, head, {"format": "1"}), "doesn't fit"),
        (lambda head: save_file({}, head, {"format": "3"}), "needs a newer mpsim"),
        (lambda head: (head.parent / "transformer" / "model.safetensors").unlink(), r"model\.safetensors"),
    ],
)
def test_damaged_weights_are_refused(saved, damage, message):
    damage(saved / "head.safetensors")
    with pytest.raises(UserError, match=message):
        load(saved)


def test_a_model_that_reads_left_to_right_and_has_no_special_tokens_serves_too(encoder, toy_task, tmp_path):
    from transformers import GPT2Config, GPT2Model, GPT2Tokenizer

    letters = {letter: row for row, letter in enumerate(["<|endoftext|>", *"w0123456789Ġ"])}
    GPT2Tokenizer(vocab=letters, merges=[]).save_pretrained(tmp_path)
    with seeded(torch.device("cpu"), 0):
        GPT2Model(GPT2Config(vocab_size=len(letters), n_positions=64, n_embd=DIM, n_layer=1, n_head=2)).save_pretrained(
            tmp_path
        )
    decoder, task = open_encoder(str(tmp_path)), toy_task(pairs=32, dev=False)
    damped, plain = (fit(decoder, task, settings(attention_across=each)) for each in (0.1, 1))
    np.testing.assert_array_equal(damped.predict(AWKWARD, {}), plain.predict(AWKWARD, {}))
    with pytest.raises(UserError, match=r"first_token needs an encoder that starts each text with a token such as"):
        fit(decoder, task, settings(head="first_token"))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_model_trained_on_a_gpu_scores_alike_on_the_cpu(cuda, encoder, toy_task, tmp_path, precision):
    model = fit(encoder, toy_task(), settings(precision=precision), device=cuda)
    model.save(tmp_path)
    np.testing.assert_allclose(load(tmp_path).predict(AWKWARD, {}), model.predict(AWKWARD, {}), atol=1e-2)


def test_the_best_epoch_is_chosen_on_dev_pairs():
    assert [CrossEncoderSystem(settings({"keep": keep})).selects_on_dev() for keep in ("best", "last")] == [True, False]


@pytest.mark.parametrize("wrong", [{"trained_layers": 0}, {"attention_across": 0}, {"head_rate": -1}])
def test_a_bad_setting_is_named(wrong):
    with pytest.raises(UserError, match=f"cross_encoder: {next(iter(wrong))} must be"):
        validate(CrossEncoderSystem.Settings, {"cross_encoder": wrong}, "params.yaml")


def test_its_sentence_vectors_are_the_trained_transformer_s_means(model, saved):
    tokens = open_encoder(str(saved / "transformer")).token_vectors([a for a, _ in TEXTS], "cpu", 1)
    np.testing.assert_allclose(model.sentence_vectors(AWKWARD.a, {}), [each.mean(axis=0) for each in tokens], atol=1e-6)
