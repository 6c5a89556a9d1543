"""On a user's pairs, the recipe of a fine-tuning follows the kind and the size of the encoder."""

from dataclasses import replace

import pytest
from own_pairs import overlapping
from tiny_encoder import tiny_classifier, tiny_encoder, tiny_sentence_encoder

import mpsim
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import open_encoder
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.workspace.params import load_params

pytestmark = pytest.mark.slow

KEYS = ("cross_encoder.head", "cross_encoder.attention_across", "cross_encoder.dropout", "train.learning_rate")
BASE_SIZED = {"hidden_size": 768, "num_hidden_layers": 1}


def language_model(folder, **size):
    return tiny_encoder(folder, architecture="BertForMaskedLM", **size)


def pooled_language_model(folder):
    """As all-mpnet-base-v2 is published: a sentence encoder whose config still names its pretraining."""
    return language_model(tiny_sentence_encoder(folder))


@pytest.fixture
def resolved(toy_task):
    def settings(folder, given=None, system="cross_encoder", task="mine", params=None):
        own = replace(toy_task(), name=task, tables={"encoder": open_encoder(str(folder))})
        return flatten(load_params(params).resolve(find_system(system), own, given).settings)

    return settings


@pytest.mark.parametrize(
    ("make", "size", "expected"),
    [
        (tiny_sentence_encoder, {}, ("cosine", 0.15, False, 7e-5)),
        (pooled_language_model, {}, ("cosine", 0.15, False, 7e-5)),
        (tiny_encoder, BASE_SIZED, ("cosine", 0.15, False, 2e-5)),
        (tiny_classifier, BASE_SIZED, ("published", 1, False, 2e-5)),
        (language_model, {}, ("first_token", 1, True, 7e-5)),
        (language_model, BASE_SIZED, ("first_token", 1, True, 2e-5)),
    ],
)
def test_the_recipe_follows_the_encoder_with_and_without_a_params_file(resolved, tmp_path, make, size, expected):
    for params in (None, PACKAGE_ROOT / "params.yaml"):
        settings = resolved(make(tmp_path, **size), params=params)
        assert tuple(settings[key] for key in KEYS) == expected


def test_a_value_of_the_users_and_the_recipe_of_a_shipped_task_stay(resolved, tmp_path):
    folder = language_model(tmp_path, **BASE_SIZED)
    given = dict(zip(KEYS, ("cosine", 0.15, False, 7e-5), strict=True))
    for settings in (resolved(folder, given), resolved(folder, task="sick", params=PACKAGE_ROOT / "params.yaml")):
        assert {key: settings[key] for key in KEYS} == given
    assert resolved(folder, system="bi_encoder")["train.learning_rate"] == 2e-5
    assert resolved(folder, {"mpcnn.inputs": ["encoder"]}, "mpcnn")["train.learning_rate"] == 1e-3


def test_one_setting_trains_a_language_model_and_its_card_says_what_was_chosen(tmp_path):
    settings = {"embeddings.encoder.model": language_model(tmp_path / "encoder"), "train.epochs": 1}
    mpsim.train(overlapping(20, 0), system="cross_encoder", set=settings, holdout=0, out=tmp_path / "model")
    assert mpsim.load(tmp_path / "model").settings["cross_encoder.head"] == "first_token"
    assert "is a language model, and no sentence encoder" in (tmp_path / "model" / "README.md").read_text()
