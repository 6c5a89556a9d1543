import csv
import gzip
import json

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import ReadOptions
from mpsim.pipeline.data.reading.texts import read_texts

TEXTS = ['"Well, a cat sits', "Un café; très bon | 2", "text", "007"]
FRAME = pandas.DataFrame({"id": range(4), "Body": TEXTS, "other": "Something else here"})
WRITERS = {
    "texts.csv": lambda frame, path: frame.to_csv(path, index=False),
    "texts.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "texts.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "texts.parquet": lambda frame, path: frame.to_parquet(path),
    "texts.json": lambda frame, path: frame.to_json(path, orient="records"),
    "texts.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}
LINES = st.lists(st.text(st.sampled_from('ab1 ,;|\t"{[<é猫'), max_size=12), min_size=1).filter(
    lambda lines: "".join(lines).strip()
)


@given(LINES, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-16"]))
def test_a_list_has_one_text_a_line(tmp_path_factory, lines, end, encoding):
    (path := tmp_path_factory.getbasetemp() / "lines.txt").write_bytes(end.join(lines).encode(encoding))
    found = read_texts(path, options=ReadOptions(encoding=encoding))
    expected = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    assert list(zip(found.positions, found.texts, strict=True)) == expected


@given(LINES)
def test_a_column_comes_back_as_it_was_written(tmp_path_factory, cells):
    with (path := tmp_path_factory.getbasetemp() / "cells.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "body"), *enumerate(cells)])
    found = read_texts(path, "body", ReadOptions(delimiter=",", encoding="utf-8"))
    assert found.texts == [cell.strip() for cell in cells if cell.strip()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_list_is_unpacked_and_decoded_as_other_files_are(tmp_path, encoding):
    (path := tmp_path / "texts.txt.gz").write_bytes(gzip.compress("\r\n".join(TEXTS).encode(encoding)))
    assert read_texts(path).texts == TEXTS


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_of_any_format_gives_a_column(tmp_path, name):
    WRITERS[name](FRAME, path := tmp_path / name)
    assert read_texts(path, "body").texts == read_texts(path, "2").texts == TEXTS
    with pytest.raises(UserError, match=r"has 3 columns: .*column 2 \('Body'\).*--column"):
        read_texts(path)
    with pytest.raises(UserError, match="has no column 'bodies'"):
        read_texts(path, "bodies")
    WRITERS[name](pandas.DataFrame({"Sentence": TEXTS}), path)
    assert read_texts(path).texts == TEXTS


def test_positions_in_memory_count_from_0():
    texts = ["A cat", "", "A dog", "A cat"]
    for found in (read_texts(iter(texts)), read_texts(pandas.DataFrame({0: 7, 1: texts}, index=[9, 8, 7, 6]), "1")):
        assert (found.positions, found.distinct) == ([0, 2, 3], ["A cat", "A dog"])
        assert (found.numbers.tolist(), found.first_entries.tolist()) == ([0, 1, 0], [0, 1])


def test_a_table_that_is_read_as_lines_gets_a_warning(tmp_path, caplog):
    (path := tmp_path / "texts.txt").write_text("1\tA cat sits\n2\tA dog runs\n")
    assert read_texts(path).texts == ["1\tA cat sits", "2\tA dog runs"]
    assert "choose a --column" in caplog.text
    assert read_texts(path, "2").texts == ["A cat sits", "A dog runs"]


@pytest.mark.parametrize(
    ("name", "content", "column", "message"),
    [
        ("texts.txt", "", None, "holds no texts"),
        ("texts.txt", "\n \n", None, "holds no texts"),
        ("texts.csv", "id,text\n", "text", "holds no texts"),
        ("texts.txt", "A cat\n" + "a" * 10_001, None, "line 2: a sentence of 10,001 characters"),
        ("texts.csv", "id,text\n1,A cat\n2,Well, a dog\n", "text", "line 3: 3 fields in a table of 2 columns"),
        ("texts.csv", "id,text\n1,A cat\nA dog\n3,A cow\n", "text", "line 3: 1 field in a table of 2 columns"),
        ("texts.jsonl", '{"text": "A cat"}\n{"text": ["A", "dog"]}\n', "text", "line 2: column 1 .* holds a list"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, name, content, column, message):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_texts(path, column)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("texts.json", json.dumps(TEXTS[::-1])),
        ("texts.json", json.dumps(TEXTS[::-1], indent=2)),
        ("texts.jsonl", "\n".join(map(json.dumps, TEXTS[::-1]))),
    ],
)
def test_json_may_hold_bare_strings(tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    assert read_texts(path).texts == TEXTS[::-1]


def test_a_frame_without_rows_is_an_empty_list():
    assert read_texts(FRAME[FRAME.id < 0], "Body").texts == []


def test_a_blank_cell_is_skipped_in_a_frame_and_in_its_column(capsys):
    frame = pandas.DataFrame({"Body": ["A cat.", None, "A dog."]})
    assert read_texts(frame).positions == read_texts(frame.Body).positions == [0, 2]
    assert capsys.readouterr().err.count("skipped: 1 (position 1)") == 2


def test_a_column_of_numbers_gets_a_warning(tmp_path, capsys):
    FRAME.to_csv(path := tmp_path / "texts.csv", index=False)
    read_texts(path, "Body")
    assert capsys.readouterr().err == ""
    read_texts(path, "id")
    assert "holds only numbers" in capsys.readouterr().err
