import bz2
import contextlib
import csv
import io
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import read_pairs, stream_pairs

pytestmark = pytest.mark.slow


def sentences(alphabet):
    return st.text(alphabet, max_size=12).map(lambda middle: f"The {middle} end")


def tables(sentence):
    return st.lists(st.tuples(sentence, sentence, st.integers(-40, 40).map(lambda n: n / 4)), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "pairs"


def triples(path):
    pairs = read_pairs(path).pairs
    assert list(stream_pairs(path)) == list(zip(pairs.a, pairs.b, strict=True))
    return list(zip(pairs.a, pairs.b, pairs.labels.tolist(), strict=True))


@settings(max_examples=200)
@given(
    rows=tables(sentences('ab é",;|\t\n')),
    order=st.permutations(range(3)),
    delimiter=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_csv_writer_writes_is_read_back(path, rows, order, delimiter, quoting, line_end, encoding):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerows([row[column] for column in order] for row in [("text_a", "text_b", "score"), *rows])
    path.write_bytes(text.getvalue().encode(encoding))
    assert triples(path) == rows


@settings(max_examples=200)
@given(tables(st.tuples(st.sampled_from(["", '"']), sentences("ab ,;'"), st.sampled_from(["", '"', '" ok']))))
def test_bare_quotes_between_tabs_never_cost_a_row(path, rows):
    rows = [("".join(a), "".join(b), label) for a, b, label in rows]
    path.write_text("".join(f"{a}\t{b}\t{label}\n" for a, b, label in rows))
    unquoted = [[(a.strip('"'), b.strip('"'), label) for a, b, label in table] for table in (triples(path), rows)]
    assert unquoted[0] == unquoted[1]


@given(tables(sentences(st.characters(codec="utf-8"))), st.booleans())
def test_json_lines_carry_any_text(path, rows, escaped):
    lines = [json.dumps({"a": a, "b": b, "label": label}, ensure_ascii=escaped) for a, b, label in rows]
    path.write_bytes("\n".join(lines).encode())
    assert triples(path) == rows


@given(
    tables(sentences(st.characters(codec="utf-8"))), st.sampled_from([None, 1]), st.sampled_from([bytes, bz2.compress])
)
def test_json_arrays_carry_any_text(path, rows, indent, pack):
    path.write_bytes(pack(json.dumps([{"a": a, "b": b, "label": y} for a, b, y in rows], indent=indent).encode()))
    assert triples(path) == rows


PIECES = [*'",;\t\n\n {}[]:', "a", "b", "score", "1", "0,5", "²", "yes", "x y", "é", '{"a":', "null", "sep="]


@settings(max_examples=500)
@example(b"[[]]")
@given(st.binary(max_size=60) | st.lists(st.sampled_from(PIECES), max_size=30).map("".join).map(str.encode))
def test_any_bytes_give_pairs_or_a_user_error(path, content):
    path.write_bytes(content)
    with contextlib.suppress(UserError):
        reading = read_pairs(path, need_labels=False)
        assert reading.lines == sorted(set(reading.lines))
        assert 0 < len(reading.pairs) <= len(list(stream_pairs(path)))
