import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.api.arguments import as_yaml_value
from mpsim.pipeline.core import yaml_reader
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import Versioned, validate
from mpsim.pipeline.core.yaml_reader import parse_yaml, read_yaml
from mpsim.pipeline.workspace.params import load_params, parse_assignments


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "s.yaml").write_text(text, encoding="utf-8")
        return read_yaml(tmp_path / "s.yaml")

    return run


def doubling(first, pattern):
    values = [first, *(pattern.replace("@", f"*k{n}") for n in range(40))]
    return "".join(f"k{n}: &k{n} {value}\n" for n, value in enumerate(values))


def test_ordinary_aliases_stay(read):
    text = "a: &base {epochs: 3, l2: 1e-4}\nb: {<<: *base, epochs: 5}\nc: [*base]\n"
    base = {"epochs": 3, "l2": 1e-4}
    assert read(text) == {"a": base, "b": base | {"epochs": 5}, "c": [base]}


REFUSED = {
    "aliases": (doubling("[x]", "[@, @]"), "line 12: .*past the limit of 12,000 keys and values"),
    "merges": (doubling("{x: 1}", "{<<: [@, @]}"), "past the limit"),
    "long aliases": (doubling("x" * 2000, "[@, @]"), "past the limit .* 500,000 characters"),
    "own alias": ("a: 1\nb: &b [*b]", "line 2: .*past the limit"),
    "own merge": ("a: &a {<<: *a}", "past the limit"),
    "brackets": ("a: " + "[" * 2000 + "]" * 2000, "line 1: nested deeper than the limit of 50"),
    "dashes": ("a:\n" + "- " * 2000, "line 2: nested deeper"),
    "dots": ("a." * 400 + "a: 1", "a: nested deeper"),
    "chained aliases": (doubling("x", "[[[@]]]"), "nested deeper"),
    "length": ("# " + "x" * 500_000, "longer than the limit of 500,000 characters"),
    "date": ("a: 1\ndescription: 2025-13-45", "month must be.*quotes"),
    "date as key": ("2025-02-30: 1", "day is out of range"),
    "tag": ("a: !!bool maybe", "maybe"),
    "list as key": ("{[[a]]: 1}", "not valid YAML"),
    "no character": (r'a: "\UFFFFFFFF"', "not valid YAML"),
    "control character": ("a: 1\nb: 2\n\x1a", "unacceptable character #x001a"),
    "windows path": (r'path: "C:\Users\me"', "line 1: .*single quotes"),
    "zero in a path": (r'path: "data\01.txt"', "line 1: .*single quotes"),
    "tab": ("a:\n\tb: 1", "line 2: .*no tab here"),
    "fence": ("```yaml\na: 1\n```", "line 1: .*code fence"),
    "rich text": ("{\\rtf1\\ansi\\ansicpg1252\n{\\fonttbl\\f0 Helvetica;}\na: 1}", "RTF"),
    "space after a key": ("description:\xa0 Two rates\ngrid:\n  train.l2: [0.001, 0.01]", "line 1: .*no-break space"),
    "space as indent": ("variants:\n  full:\n  \xa0\xa0set: {}", "line 3: .*no-break space"),
    "space in a list": ("seeds: [1,\u202f2]", "line 1: .*no-break space"),
    "space after a hyphen": ("tasks:\n  -\xa0sick", "line 2: .*no-break space"),
    "dash as a bullet": ("tasks:\n  \u2013 sick\n  \u2013 msrp", "line 2: .*dash.*hyphen"),
    "bullet": ("tasks:\n  \u2022 sick", "line 2: .*bullet"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_place_and_the_cause(read, case):
    text, message = REFUSED[case]
    with pytest.raises(UserError, match=message) as caught:
        read(text)
    assert len(str(caught.value).partition("s.yaml")[2]) < 200


def test_a_no_break_space_is_named_in_the_shipped_params(read):
    with pytest.raises(UserError, match=r"line 2: .*no-break space"):
        read((PACKAGE_ROOT / "params.yaml").read_text("utf-8").replace("format: ", "format:\xa0 "))


@pytest.mark.parametrize("name", ["params.yaml", "sweeps/semeval.yaml"])
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_a_shipped_file_reads_the_same_however_it_is_saved_again(tmp_path, name, encoding, line_end):
    (tmp_path / "saved.yaml").write_text((PACKAGE_ROOT / name).read_text("utf-8"), encoding, newline=line_end)
    assert read_yaml(tmp_path / "saved.yaml") == read_yaml(PACKAGE_ROOT / name)


def test_only_the_first_of_many_mistakes_are_listed():
    with pytest.raises(UserError, match=r"'key19'.*\ns.yaml: and 80 more problems.$"):
        validate(Versioned, {f"key{number}": 1 for number in range(100)}, "s.yaml")


def test_a_long_list_is_refused(read, monkeypatch):
    monkeypatch.setattr(yaml_reader, "MAX_VALUES", 100)
    with pytest.raises(UserError, match=r"line 1: .*past the limit of 100 keys and values"):
        read(f"seeds: {list(range(200))}")


def test_typography_in_prose_quotes_and_comments_is_just_text(read, caplog):
    prose = "\u201cFast\u201d rates \u2013 it\u2019s 5\xa0min"
    assert read(f"#\xa0Why\na: {prose}\nb: '\xa0'\nc: |\n  \u2013 x\n") == {"a": prose, "b": "\xa0", "c": "\u2013 x\n"}
    assert not caplog.messages


@pytest.mark.parametrize(
    "give",
    [
        lambda read: read("train.epochs: 3\ntrain: {epochs: 5, l2: 0}"),
        lambda read: read("variants: {a: {set: {train: {epochs: 3}, train.epochs: 5}}}"),
        lambda read: read("grid: [{}, {train: {epochs: 3}, train.epochs: 5}]"),
        lambda _: parse_assignments(["train.epochs=3", "train={epochs: 5}"]),
        lambda _: as_yaml_value({"train": {"epochs": 3}, "train.epochs": 5}, "set"),
    ],
)
def test_a_key_given_both_dotted_and_nested_is_refused(read, give):
    with pytest.raises(UserError, match=r"train\.epochs is given both dotted and nested, as 3 and as 5\. Remove one"):
        give(read)


def test_two_flags_for_one_section_both_count():
    assert parse_assignments(["train={epochs: 3}", "train={l2: 0}"]) == {"train": {"epochs": 3, "l2": 0}}


def test_layers_and_neighbours_get_no_warning(read, caplog, tmp_path):
    read("set: {train.epochs: 1}\ngrid: [{train.epochs: 2}, {train: {epochs: 3}}]\nvariants: {lr0: , lr0.1: }")
    read("train: {epochs: 3}\ntrain.l2: 0")
    params = load_params(tmp_path / "s.yaml", parse_assignments(["train.epochs=5"]))
    assert params.model_extra["train"] == {"epochs": 5, "l2": 0}
    assert not caplog.messages


def test_flags_and_python_values_have_the_same_limits():
    for assignment in ("a=" + "[" * 60, "a." * 2000 + "a=1"):
        with pytest.raises(UserError, match="nested deeper"):
            parse_assignments([assignment])
    settings = {}
    settings["train"] = settings
    with pytest.raises(UserError, match="set: holds itself"):
        as_yaml_value(settings, "set")


def test_what_a_caller_changes_is_not_read_again(read):
    read("a: [1]")["a"].append(2)
    assert read("a: [1]") == {"a": [1]}


@given(st.recursive(st.integers() | st.text("a \xa0\u201c\u2013:#"), st.lists, max_leaves=5))
def test_json_is_read_as_it_is(value):
    assert parse_yaml(json.dumps(value, ensure_ascii=False), "text") == value


PIECES = [*"[]{},:?-#|>'\"\\\t\n =%\xa0\u2013\u201c", ": ", "- ", "a", "1", "0x", "_", "&a ", "*a", "<<", "2025-13-01"]
TAGS = [f"!!{tag} " for tag in ("int", "float", "timestamp", "binary", "set", "omap", "pairs", "map", "seq", "str")]


@given(st.lists(st.sampled_from(PIECES + TAGS), max_size=12).map("".join))
def test_any_text_gives_a_value_or_a_user_error(text):
    try:
        value = parse_yaml(text, "text")
    except UserError as error:
        value = error
        assert str(value).startswith("text")
    else:
        assert repr(value) == repr(parse_yaml(text, "another name"))
