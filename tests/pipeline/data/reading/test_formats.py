import json
import tracemalloc

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import ReadOptions, read_splits, stream_pairs

PAIRS = [('"A man cooks.', "Someone cooks.", 3.8), ("NA", "007", 0.0), ("Dogs bark.", 'Dogs are loud."', 5.0)]
NAMES = ("sentence1", "sentence2", "score")


def lines(pattern):
    return "".join(pattern.format(a=a, b=b, y=y, n=n) + "\n" for n, (a, b, y) in enumerate(PAIRS))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_json_lines(read):
    objects = [{"meta": {"k": [1]}, "score": y, "sentence2": b, "sentence1": a} for a, b, y in PAIRS]
    assert read("\n\n".join(map(json.dumps, objects)))[0] == PAIRS
    assert read("\n".join(map(json.dumps, PAIRS)))[0] == PAIRS
    assert read('{"a": 1.50, "b": "x", "label": true}')[0] == [("1.50", "x", 1)]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"a": "x", "b": "y"', "line 2: not valid JSON"),
        ('{"a": "x"}', "line 2: column 2 ('b') is missing"),
        ('{"a": "x", "b": ["y"]}', "line 2: column 2 ('b') is missing, or holds neither"),
        ('"x"', "line 2: expected an object"),
        ("[" * 100_000, "line 2: nested too deeply"),
    ],
    ids=range(5),
)
def test_broken_json_lines(refusal, second, message):
    assert message in refusal('{"a": "x y", "b": "z w"}\n' + second)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_told_from_json_lines(refusal, indent):
    assert "one JSON array" in refusal(json.dumps([{"a": "x", "b": "y"}], indent=indent))


def test_workbook(read, tmp_path):
    rows = [["Rated pairs"], [], *([None, *row] for row in (NAMES, *PAIRS))]
    pairs, notes = read(workbook(tmp_path / "pairs.xlsx", About=[["Made on", "Monday"]], Pairs=rows))
    assert pairs == PAIRS
    assert "read sheet 'Pairs' and not About" in notes


def test_a_sheet_must_be_chosen_among_several(read, refusal, tmp_path):
    path = workbook(tmp_path / "pairs.xlsx", train=[NAMES, *PAIRS[:2]], test=[NAMES, PAIRS[2]])
    assert "train, test. Choose with --sheet" in refusal(path)
    assert "Did you mean 'test'?" in refusal(path, sheet="tset")
    assert read(path, sheet="test")[0] == PAIRS[2:]


def test_a_spreadsheet_error_is_not_a_sentence(refusal, tmp_path):
    assert "row 3: column 1" in refusal(workbook(tmp_path / "p.xlsx", s=[NAMES, PAIRS[0], ("#NAME?", "x y", 1)]))


def test_parquet(read, tmp_path):
    a, b, y = zip(*PAIRS, strict=True)
    columns = {"tokens": [[1]] * 3, "b": b, "a": a, "label": pyarrow.array(y, pyarrow.float32())}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "pairs.parquet")
    assert read(tmp_path / "pairs.parquet")[0] == PAIRS


@pytest.mark.parametrize(("start", "kind"), [(b"PK\x03\x04", "an xlsx workbook"), (b"PAR1\x15", "Parquet")])
def test_a_cut_off_binary_file_is_refused(refusal, start, kind):
    assert f"can't be read as {kind}" in refusal(start + b"x" * 50)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("pair_ID|sentence_A|sentence_B|relatedness_score|entailment_judgment\n", "{n}|{a}|{b}|{y}|NEUTRAL"),
        ("\ufeffQuality|#1 ID|#2 ID|#1 String|#2 String\n", "{y}|1{n}|2{n}|{a}|{b}"),
        (
            "index|genre|filename|year|old_index|source1|source2|sentence1|sentence2|score\n",
            "{n}|main-news|MSRpar|2012test|000{n}|none|none|{a}|{b}|{y}",
        ),
        ("id|qid1|qid2|question1|question2|is_duplicate\n", "{n}|1{n}|2{n}|{a}|{b}|{y}"),
        ("", "main-news|MSRpar|2012test|000{n}|{y}|{a}|{b}"),
        ("", "main-forum|answers|2016|000{n}|{y}|{a}|{b}|From a forum|From a forum"),
    ],
    ids=["SICK", "MSRP and MRPC", "GLUE STS-B", "GLUE QQP", "STS Benchmark", "STS Benchmark with credits"],
)
def test_corpus_layouts(read, header, row):
    assert read((header + lines(row)).replace("|", "\t")) == (PAIRS, "")


def test_a_semeval_input_finds_its_gold_and_skips_unscored_pairs(read, save):
    path = save(lines("{a}\t{b}\tFrom a forum\tFrom a forum"), "STS2016.input.forum.txt")
    assert [label for *_, label in read(path)[0]] == [None] * 3
    save("\n0\n5\n", "STS2016.gs.forum.txt")
    pairs, notes = read(path)
    assert pairs == PAIRS[1:]
    assert "no label: 1 (line 1)" in notes
    assert len(list(stream_pairs(path))) == 3


@pytest.mark.parametrize(
    ("gold", "message"), [("1\n2\n", "has 2 lines for the 3 pairs"), ("1\n2\n3\n4\n", "has 4"), ("1\nx\n3", "line 2")]
)
def test_gold_that_does_not_fit_is_refused(refusal, save, gold, message):
    save(gold, "gold.txt")
    problem = refusal(lines("{a}\t{b}"), gold="gold.txt")
    assert "gold.txt" in problem
    assert message in problem


def test_each_split_needs_its_own_gold(save):
    files = {split: save("a\tb\n" + lines("{a}\t{b}"), f"{split}.tsv") for split in ("train", "test")}
    save("1\n2\n3\n", "train.gold")
    save("4\n5\n6\n", "test.gold")
    assert read_splits(files, ReadOptions(gold="{stem}.gold"))["test"].pairs.labels.tolist() == [4, 5, 6]
    with pytest.raises(UserError, match="can't label several files"):
        read_splits(files, ReadOptions(gold="train.gold"))


def test_castor_folder(read, refusal, save, tmp_path):
    assert "a folder without a.toks" in refusal(tmp_path)
    for name, pattern in {"a.toks": "{a}", "b.toks": "{b}", "sim.txt": "{y}"}.items():
        save(lines(pattern), name)
    assert read(tmp_path)[0] == PAIRS
    save("Only one\n", "b.toks")
    assert "line 2: b.toks has ended" in refusal(tmp_path)


def test_a_stream_gives_every_row_whatever_its_label(save, caplog):
    stream = stream_pairs(save("a,b,score,label\nx y,z w,n/a,\n,z w,,1\n"))
    assert list(stream) == [("x y", "z w"), ("", "z w")]
    assert "empty sentence: 1 (line 3)" in caplog.text
    assert list(stream_pairs(save('{"a": "", "b": ""}\n{"a": "x", "b": "y"}'))) == [("", ""), ("x", "y")]


def test_a_stream_does_not_take_a_label_for_a_missing_sentence(save):
    with pytest.raises(UserError, match="line 4: 2 fields"):
        list(stream_pairs(save("a,b,score\nx y,z w,1\nx y,z w,2\nx y,3\n")))


def test_a_stream_keeps_nothing(save, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.core.decoding._SAMPLE_BYTES", 2**14)

    def peak(rows):
        path = save("a,b\n" + "".join(f"Sentence {n},\n" for n in range(rows)))
        tracemalloc.start()
        assert sum(1 for _ in stream_pairs(path)) == rows
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(20_000) < peak(2_000) + 100_000
