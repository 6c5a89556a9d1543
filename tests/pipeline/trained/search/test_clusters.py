"""Clusters of duplicates, and the ids of rows in every result."""

import csv
import io
import itertools
import json

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_pairs import WORDS, overlapping, questions, run, write_pairs
from tiny_encoder import tiny_encoder

import mpsim
from mpsim.pipeline.cli import app
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.trained.search import finding
from mpsim.pipeline.trained.search.clusters import first_of_cluster

OVERLAP = PACKAGE_ROOT / "examples/overlap.py"


def text(*numbers):
    return " ".join(WORDS[number] for number in numbers)


LONG = range(30, 49)
ROWS = [
    ("007", text(*range(20))),
    ("1e5", text(*LONG, 50)),
    ("-12", text(*range(19), 21)),
    ("NA", ""),
    ("12345678901234567890", text(*LONG, 51)),
    ("7.10", text(55, 56, 57)),
    ("x,y", text(*range(20))),
]
IDS, CLUSTERS = [row[0] for row in ROWS], [1, 2, 1, 3, 2, 4, 1]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return mpsim.train(overlapping(100, 0), system=OVERLAP, out=tmp_path_factory.mktemp("overlap") / "model")


@pytest.fixture
def printed(model, tmp_path):
    write_pairs(tmp_path / "rows.csv", ROWS, ("sku", "title"))
    return lambda command, *rest: run(command, model.folder, *rest, "--trust-code", cwd=tmp_path).out


def clustered(count, links):
    return first_of_cluster(count, np.array(links, np.int64).reshape(-1, 2)).tolist()


def test_one_link_joins_two_texts_and_never_two_clusters():
    assert clustered(3, []) == [0, 1, 2]
    assert clustered(3, [(1, 2), (0, 1)]) == [0, 1, 1]
    assert clustered(6, [(0, 1), (0, 2), (1, 2), (3, 4), (4, 5), (3, 5), (2, 3)]) == [0, 0, 0, 3, 3, 3]
    assert clustered(4, [(1, 3), (1, 2), (2, 3), (0, 2), (0, 3)]) == [0, 0, 0, 0]  # one of its links is missing


@given(st.lists(st.sampled_from(list(itertools.combinations(range(8), 2))), unique=True))
def test_clusters_are_those_of_the_rule_as_it_is_stated(links):
    groups = [{each} for each in range(8)]
    for a, b in links:
        shared = sum(tuple(sorted(pair)) in links for pair in itertools.product(groups[a], groups[b]))
        if 2 * shared > len(groups[a]) * len(groups[b]):
            joined = groups[a] | groups[b]
            groups = [joined if each in joined else group for each, group in enumerate(groups)]
    assert clustered(8, links) == list(map(min, groups))


def test_every_row_is_printed_with_its_id_as_it_was_written(printed):
    rows = list(csv.reader(io.StringIO(printed("duplicates", "rows.csv", "--clusters", "--id-column=sku", "--csv"))))
    assert rows == [["id", "text", "cluster"], *([*row, str(each)] for row, each in zip(ROWS, CLUSTERS, strict=True))]
    lines = printed("duplicates", "rows.csv", "--clusters", "--column=title", "--jsonl").splitlines()
    assert [json.loads(line)["id"] for line in lines] == list(range(2, 9))


def test_an_index_keeps_the_ids_and_the_blank_rows(printed):
    printed("index", "rows.csv", "--id-column=1", "--out=with-ids")
    assert printed("duplicates", "with-ids", "--clusters") == printed(
        "duplicates", "rows.csv", "--clusters", "--id-column=sku"
    )
    printed("index", "rows.csv", "--column=title", "--out=without")
    with pytest.raises(mpsim.UserError, match="has no ids"):
        printed("duplicates", "without", "--id-column=sku")


@pytest.mark.parametrize("layout", [[], ["--csv"], ["--jsonl"]])
def test_search_and_pairs_give_ids_and_lines_in_every_format(printed, layout):
    def cells(*arguments):
        last = printed(*arguments, "--top=1", "--id-column=sku", *layout).splitlines()[-1]
        if layout == ["--jsonl"]:
            return set(map(str, json.loads(last).values()))
        return set(next(csv.reader([last])) if layout else last.split())

    assert cells("search", "rows.csv", text(55, 56)) >= {"7.10", "7"}
    assert cells("duplicates", "rows.csv") >= {"007", "2", "x,y", "8"}


def test_a_header_is_no_row_where_columns_are_numbered(printed, tmp_path):
    write_pairs(tmp_path / "rows.csv", [("A1", "wak wal"), ("B2", "wam wan")], ("sku", "title"))
    assert printed("duplicates", "rows.csv", "--id-column=1", "--column=2", "--clusters", "--csv").count("\n") == 3


def test_a_key_that_a_json_row_leaves_out_is_blank(printed, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"id": "a", "text": "wak"}\n{"id": "b"}\n{"text": "wak"}\n')
    out = printed("duplicates", "rows.jsonl", "--id-column=id", "--clusters", "--csv")
    assert out == "id,text,cluster\na,wak,1\nb,,2\n,wak,1\n"


def test_a_frames_clusters_can_be_assigned_to_it(model):
    frame = pandas.DataFrame(ROWS, columns=["sku", "title"], index=range(70, 0, -10)).replace("", None)
    found = model.duplicates(frame, clusters=True, column="title", id_column="sku")
    assert frame.assign(cluster=found["cluster"])["cluster"].tolist() == CLUSTERS
    assert found["id"].tolist() == IDS
    assert model.duplicates(frame["title"], clusters=True)["cluster"].tolist() == CLUSTERS
    numbered = frame.assign(sku=[1, 2, None, 4, 5, 6, 7])
    assert model.duplicates(numbered, clusters=True, id_column="sku")["id"].tolist() == ["1", "2", "", *"4567"]
    assert model.duplicates([], clusters=True).columns.tolist() == ["id", "text", "cluster"]


def test_a_text_between_two_clusters_does_not_join_them(model):
    left, right, bridge = text(*range(10)), text(*range(4, 14)), text(*range(2, 12))
    texts = [left, f"{left} {WORDS[20]}", bridge, right, f"{right} {WORDS[21]}"]
    above = model.score([(left, bridge)])[0] - 0.01
    assert len(model.duplicates(texts, above=above)) == 4
    assert model.duplicates(texts, clusters=True, above=above)["cluster"].tolist() == [1, 1, 2, 3, 3]


def test_a_huge_cluster_crowds_out_no_other(model, monkeypatch):
    monkeypatch.setattr(finding, "MOST_PAIRS", 20)
    texts = [*(text(*range(25), each) for each in range(25, 40)), text(*range(40, 58)), text(*range(40, 57), 59)]
    assert model.duplicates(texts, clusters=True)["cluster"].tolist() == [1] * 15 + [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("most_pairs", [2, 100])
def test_texts_that_an_encoder_cannot_read_are_not_taken_for_duplicates(most_pairs, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(finding, "MOST_PAIRS", most_pairs)
    settings = {"cosine.inputs": ["encoder"], "embeddings.encoder.model": tiny_encoder(tmp_path)}
    model = mpsim.train(overlapping(40, 0), system="cosine", set=settings)
    found = model.duplicates(["猫", "犬", "鳥", "猫", "w1 w2", "W1 W2"], clusters=True)
    assert found["cluster"].tolist() == [1, 2, 3, 1, 4, 4]
    assert "such as '猫', so only exact repeats" in caplog.text


def test_csv_is_utf_8_in_any_locale(model, tmp_path, monkeypatch):
    (tmp_path / "texts.txt").write_text("wak 猫", "utf-8")
    for arguments in (["duplicates", tmp_path / "texts.txt", "--clusters"], ["score", "wak 猫", "wal"]):
        monkeypatch.setattr("sys.stdout", io.TextIOWrapper(out := io.BytesIO(), "ascii", write_through=True))
        app([arguments[0], *map(str, [model.folder, *arguments[1:]]), "--csv", "--trust-code"], standalone_mode=False)
        assert "wak 猫" in out.getvalue().decode()


def test_a_formula_stays_text_and_doubtful_ids_get_a_warning(printed, tmp_path, caplog):
    write_pairs(tmp_path / "rows.csv", [("=1+1", "@wak\nwal"), ("", "wam"), ("=1+1", "wan")], ("id", "text"))
    out = printed("duplicates", "rows.csv", "--clusters", "--id-column=id", "--csv")
    assert list(csv.reader(io.StringIO(out)))[1] == ["'=1+1", "'@wak\nwal", "1"]
    assert "such as '=1+1', get an apostrophe" in caplog.text
    assert "missing ids: 1 (line 4)" in caplog.text
    assert "repeated ids: 1 (line 5)" in caplog.text


def test_mistakes_are_refused(printed):
    for message, flags in {
        "has no column 'skus'": ["--id-column=skus"],
        "there is no top": ["--clusters", "--top=3", "--column=title"],
        "not both": ["--csv", "--jsonl"],
    }.items():
        with pytest.raises(mpsim.UserError, match=message):
            printed("duplicates", "rows.csv", *flags)
    ranker = mpsim.train([row[1:] for row in questions(12, 0)], system=OVERLAP, group_column=1)
    with pytest.raises(mpsim.UserError, match="Say with --above"):
        ranker.duplicates(["wak", "wal"], clusters=True)
