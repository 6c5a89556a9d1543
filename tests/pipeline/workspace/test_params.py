import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.workspace.params import load_params, own_defaults, parse_assignments

SHIPPED = PACKAGE_ROOT / "params.yaml"


@pytest.fixture
def params_from(tmp_path):
    def load(text):
        (tmp_path / "params.yaml").write_text(text)
        return load_params(tmp_path / "params.yaml")

    return load


def test_the_shipped_file_spells_out_every_default():
    written, defaults = read_yaml(SHIPPED), load_params(None)
    expected = defaults.settings(find_system("mpcnn"), "any") | defaults.model_dump(
        mode="json", include={"download", "embeddings"}
    )
    assert {section: written[section] for section in expected} == expected


@pytest.mark.parametrize("system", BUILT_IN)
def test_the_shipped_file_spells_out_a_systems_defaults(system):
    written = read_yaml(SHIPPED)
    assert written[system] == load_params(None).settings(find_system(system), "any")[system]
    assert written["tuned"].get(system, {}).get("all", {}) == own_defaults(find_system(system))


def test_a_systems_own_recipe_lies_over_the_base_and_under_what_is_tuned(params_from):
    own = own_defaults(find_system("cross_encoder"))["train"]["learning_rate"]
    base = "train: {learning_rate: 0.5, swap: false}\n"
    assert params_from(base).settings(find_system("cross_encoder"), "t")["train"]["learning_rate"] == own
    assert f"tuned.cross_encoder.all makes it {own}" in " ".join(
        dict(params_from(base).without_effect(find_system("cross_encoder"), ["t"])).values()
    )
    params = params_from(base + "tuned: {cross_encoder: {all: {train.learning_rate: 2}, t: {train.learning_rate: 3}}}")
    assert [
        params.settings(find_system("cross_encoder"), task)["train"]["learning_rate"] for task in ("t", "other")
    ] == [3, 2]


def test_overrides_lie_over_tuned_values_and_those_over_the_base(params_from):
    params = params_from(
        "train: {epochs: 2, l2: 1e-2, batch_size: 5}\ntuned: {mpcnn: {t: {train.epochs: 3, train.l2: 0}}}"
    )
    train = params.settings(find_system("mpcnn"), "t", {"train.epochs": 4})["train"]
    assert (train["epochs"], train["l2"], train["batch_size"]) == (4, 0, 5)
    assert params.settings(find_system("mpcnn"), "other")["train"]["l2"] == 0.01


def test_the_paper_recipe_replaces_tuned_values_but_not_overrides():
    overrides = {"train.recipe": "paper", "train.learning_rate": 0.02}
    train = load_params(SHIPPED).settings(find_system("mpcnn"), "msrvid", overrides)["train"]
    assert (train["optimizer"], train["batch_size"], train["l2"], train["learning_rate"]) == ("sgd", 1, 1e-4, 0.02)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "unknown key 'train.epoch'. Did you mean 'epochs'"),
        ("trian: {epochs: 3}", "unknown key 'trian'. Did you mean 'train'"),
        ("tasks: {t: {folder: f, train: a, tset: b}}", "unknown key 'tasks.t.tset'. Did you mean 'test'"),
        ("tasks: {t: {folder: f}}", "'tasks.t.train' is missing"),
        ("tuned: {mpcnn: {t: {train: {epochs: 0}}}}", "tuned.mpcnn.t: train: epochs must be at least 1"),
        ("tuned: {mpcn: {t: {}}}", "Did you mean 'mpcnn'"),
        ("train: {epochs: many}", "train.epochs: .* not 'many'"),
        ("train:\n  epochs: 1\n  epochs: 2", "line 3"),
        ("epochs: 2", "Did you mean 'train.epochs'"),
        ("format: 2", "needs a newer mpsim"),
        ("", "key: value"),
    ],
)
def test_a_mistake_is_named(params_from, text, message):
    with pytest.raises(UserError, match=message):
        params_from(text)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("train: {recipe: paper, learning_rate: 0.05}", "is 0.05, but train.recipe makes it 0.01"),
        ("train: {epochs: 1}\ntuned: {mpcnn: {t: {train.epochs: 9}}}", "is 1, but tuned.mpcnn.t makes it 9"),
        ("tuned: {mpcnn: {msrpp: {train.epochs: 1}}}", "tuned.mpcnn.msrpp has no effect"),
    ],
)
def test_a_setting_without_effect_gets_a_warning(params_from, text, warning):
    assert warning in " ".join(dict(params_from(text).without_effect(find_system("mpcnn"), ["t"])).values())


def test_the_shipped_settings_get_no_warning():
    params = load_params(SHIPPED)
    assert not [text for system in BUILT_IN for text in params.without_effect(find_system(system), list(params.tasks))]


def test_assignments_are_yaml():
    overrides = parse_assignments(["train.l2=1e-5", "mpcnn.inputs=[glove, pos]"])
    settings = flatten(load_params(None, overrides).settings(find_system("mpcnn"), "any"))
    assert (settings["train.l2"], settings["mpcnn.inputs"]) == (1e-5, ["glove", "pos"])
    with pytest.raises(UserError, match="KEY=VALUE"):
        parse_assignments(["epochs"])


def test_a_key_without_its_section_is_suggested_once():
    with pytest.raises(UserError, match="unknown key 'precision'") as raised:
        load_params(None, {"precision": "bfloat16"}, find_system("cross_encoder"))
    assert str(raised.value).count("cross_encoder.precision") == 1
