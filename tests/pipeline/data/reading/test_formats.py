import json
import tracemalloc
import zipfile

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
        ('{"a": "x", "b": ["y"]}', "line 2: column 2 ('b') holds a list"),
        ("{\u201ca\u201d: \u201cx y\u201d, \u201cb\u201d: \u201cz w\u201d}", "Retype the curly quotes"),
        ('"x"', "line 2: expected an object"),
        ("[" * 100_000, "line 2: nested too deeply"),
    ],
    ids=range(6),
)
def test_broken_json_lines(refusal, second, message):
    assert message in refusal('{"a": "x y", "b": "z w"}\n' + second)


OBJECTS = [dict(zip(NAMES, pair, strict=True)) for pair in PAIRS]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("items", [OBJECTS, PAIRS, [(y, a, b) for a, b, y in PAIRS]])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_array(read, items, indent, encoding):
    assert read(json.dumps(items, indent=indent).encode(encoding))[0] == PAIRS


def test_a_json_array_may_be_one_long_line(read):
    assert read(json.dumps([item | {"note": "x" * 400_000} for item in OBJECTS]))[0] == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "holds no pairs"),
        ('[\n{"a": "x", "b": "y"}\n{"a": "x", "b": "y"}]', "line 3: not valid JSON: Expecting ','"),
        ('[{"a": "x", "b": "y"}, 3]', "item 2: expected an object"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(4),
)
def test_broken_json_array(refusal, content, message):
    assert message in refusal(content)


@pytest.fixture(params=["JSON Lines", "JSON array", "Parquet"])
def records(request, save):
    def write(objects):
        if request.param == "Parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects), path := save(""))
            return path
        return save(json.dumps(objects) if request.param == "JSON array" else "\n".join(map(json.dumps, objects)))

    return write


def test_a_dotted_name_reaches_into_objects(read, refusal, records):
    path = records([{"a": a, "b": b, "labels": {"label": y, "raters": [1], "by": {"vote": 1}}} for a, b, y in PAIRS])
    assert read(path, label_column="labels.label") == (PAIRS, "")
    assert read(path, label_column="labels.by.vote")[0][0][2] == 1
    assert "('labels') holds an object. Name a key of it" in refusal(path)
    assert "'labels.label' or 'labels.raters'" in refusal(path)
    assert "holds a list" in refusal(path, label_column="labels.raters")
    assert "label" in refusal(path, label_column="labels.lable").rpartition("lable")[2]
    path = records([{"text": {"en": a, "de": b}, "score": y} for a, b, y in PAIRS])
    assert "'text.en' or 'text.de'" in refusal(path)
    assert read(path, a_column="text.en", b_column="text.de")[0] == PAIRS


def test_objects_that_no_option_names_play_no_part(read, records):
    assert read(records([{"meta": {"score": 1, "text": "A note."}} | item for item in OBJECTS])) == (PAIRS, "")


@pytest.mark.parametrize("names", [("sent1", "sent2", "labels"), ("old", "new", "mark")])
def test_columns_of_lists_are_named(refusal, records, names):
    columns = dict(zip(names, map(list, zip(*PAIRS, strict=True)), strict=True))
    assert f"1: column 1 ('{names[0]}') holds a list" in refusal(records([columns]))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("<?xml version='1.0'?>\n<corpus><pair><t>A cat, asleep.</t><h>A dog, awake.</h></pair></corpus>", "XML"),
        ("<QApairs id='1'>\r\n<question>\r\nWho\tis\tit\r\n".encode("utf-16"), "XML"),
        ('<html xmlns:x="urn:schemas-microsoft-com:office:excel">', "HTML"),
        (r"{\rtf1\ansi a,b}", "RTF"),
        ("%PDF-1.7\n", "PDF"),
        ('// Exported\n[{"a": "x", "b": "y"}]', "JSON with comments"),
        ("```csv\na,b\nx y,z w\n```\n", "code fence"),
    ],
    ids=range(7),
)
def test_another_format_is_named(refusal, content, kind):
    assert kind in (problem := refusal(content))
    assert "is not read" in problem


@pytest.mark.parametrize("first", ["<b>A cat</b> sits.", "<unk> sits.", "[[Cat]] sits.", "[sic] A cat."])
def test_a_sentence_may_start_like_markup(read, first):
    assert read(f"{first}\tA dog runs.\t1\n")[0] == [(first, "A dog runs.", 1)]


@pytest.mark.parametrize(
    ("member", "message"), [("word/document.xml", "Word"), ("content.xml", "OpenDocument"), ("p.csv", "Unpack it")]
)
def test_a_zip_that_is_no_workbook_is_named(refusal, tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "pairs", "w") as archive:
        archive.writestr(member, "")
    assert message in refusal(tmp_path / "pairs")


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
    problem = refusal(workbook(tmp_path / "p.xlsx", s=[NAMES, PAIRS[0], ("#NAME?", "x y", 1)]))
    assert "row 3: column 1 ('sentence1') holds the spreadsheet's error #NAME?" in problem


def test_parquet(read, tmp_path):
    a, b, y = zip(*PAIRS, strict=True)
    columns = {"tokens": [[1]] * 3, "b": b, "a": a, "label": pyarrow.array(y, pyarrow.float32())}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "pairs.parquet")
    assert read(tmp_path / "pairs.parquet")[0] == PAIRS


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (pyarrow.string(), {"row_group_size": 2}),
        (pyarrow.large_string(), {"use_dictionary": False}),
        (pyarrow.string(), {"use_dictionary": False, "column_encoding": {"a": "DELTA_BYTE_ARRAY"}}),
        (pyarrow.dictionary(pyarrow.int8(), pyarrow.string()), {}),
        (pyarrow.binary(), {}),
    ],
)
def test_parquet_in_any_encoding(read, tmp_path, kind, options):
    a, b, y = zip(*PAIRS, (None, "x y", 1.0), strict=True)
    table = pyarrow.table([[1] * 4, pyarrow.array(a, kind), b, [2] * 4, y], ["id", "a", "b", "id", "score"])
    pyarrow.parquet.write_table(table, tmp_path / "pairs.parquet", **options)
    assert read(tmp_path / "pairs.parquet")[0] == [*PAIRS, ("", "x y", 1)]


def test_minus_one_is_no_label_where_parquet_declares_classes(read, tmp_path):
    def save(labels, names):
        features = {"label": {"names": names, "_type": "ClassLabel"}, "tokens": [{"_type": "Value"}]}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = pyarrow.table({"a": ["x y"] * 3, "b": ["z w"] * 3, "label": labels}, metadata=metadata)
        pyarrow.parquet.write_table(table, tmp_path / "pairs.parquet")
        pairs, notes = read(tmp_path / "pairs.parquet")
        return [label for *_, label in pairs], notes.replace(f"{tmp_path}/pairs.parquet: ", "")

    assert save([0, -1, 1], ["no", "yes"]) == ([0, 1], "pairs skipped because their label is '-1': 1 (row 2).")
    assert save([-1] * 3, ["no", "yes"]) == ([None] * 3, "")
    assert save([0, -1, 2], ["entailment", "neutral", "contradiction"])[0] == [0, 2]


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


def test_a_first_line_that_looks_like_another_format_can_be_skipped(read):
    pairs = [("A cat sits.", "A dog runs.", 1.0)]
    assert read('// exported\n{"a": "A cat sits.", "b": "A dog runs.", "label": 1}\n', skip_rows=1)[0] == pairs
    assert read("<!-- exported -->\na,b,label\nA cat sits.,A dog runs.,1\n", skip_rows=1)[0] == pairs


def test_a_bracket_before_words_of_another_script_starts_no_json(read):
    first = "[" + " ".join(["\u0434\u043e\u043c"] * 10) + "]"
    assert read(f"{first}\tA dog runs.\t1\n" * 2, encoding="utf-8")[0] == [(first, "A dog runs.", 1.0)] * 2
