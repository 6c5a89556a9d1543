import bz2
import gzip
import lzma
import tracemalloc
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.embeddings.vector_file import read_vectors

HUGE = "a" * 3_000_000
PAST_THE_RATIO = "past the limit of 100 times the packed size"


@pytest.fixture
def small_limit(monkeypatch):
    for module in ("core.packing", "data.reading.binary_files"):
        monkeypatch.setattr(f"mpsim.pipeline.{module}.ANY_RATIO_BYTES", 2_000_000)


@pytest.fixture
def parquet(tmp_path):
    def write(first, **options):
        table = pyarrow.table({"a": first, "b": ["z w"] * len(first)})
        pyarrow.parquet.write_table(table, tmp_path / "p.parquet", compression="zstd", **options)
        return tmp_path / "p.parquet"

    return write


@pytest.fixture
def huge_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append(["HUGE", "z w"])
    book.save(tmp_path / "small.xlsx")
    with zipfile.ZipFile(tmp_path / "small.xlsx") as small, zipfile.ZipFile(tmp_path / "p.xlsx", "w") as large:
        for name in small.namelist():  # openpyxl itself would cut the cell
            large.writestr(name, small.read(name).replace(b"HUGE", HUGE.encode()), zipfile.ZIP_DEFLATED)
    return tmp_path / "p.xlsx"


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_packed_pairs_are_read(read, pack):
    assert read(pack(b"a,b,score\nx y,z w,1\n")) == ([("x y", "z w", 1)], "")


@pytest.mark.parametrize("start", ["a,b\n", '[{"a": "', "PAR1\x15"])
def test_a_stream_is_refused_once_it_unpacks_to_too_much(refusal, small_limit, start):
    assert PAST_THE_RATIO in refusal(gzip.compress((start + HUGE).encode()))


def test_a_cell_of_line_breaks_is_refused(refusal):
    assert "line 3: over 100,000 empty lines" in refusal(gzip.compress(b'a,b\nx y,"z' + b"\n" * 200_000 + b'"'))


def test_an_index_gives_a_huge_cell_away(refusal, small_limit, huge_workbook, parquet):
    assert PAST_THE_RATIO in refusal(huge_workbook)
    assert "the column 'a' unpacks to 3.0 MB, past the limit of 0.1 MB a row" in refusal(parquet([HUGE]))
    assert PAST_THE_RATIO in refusal(parquet([HUGE, *["x y"] * 100]))


def test_a_cell_that_passes_the_index_is_refused_by_its_row(refusal, huge_workbook, parquet):
    for path, row in ((huge_workbook, 2), (parquet([HUGE]), 1)):
        assert f"row {row}: column 1 ('a') holds a cell past the limit of 1,000,000" in refusal(path)


def test_rows_that_share_a_long_value_share_its_memory(refusal, parquet):
    path = parquet(pyarrow.DictionaryArray.from_arrays([0] * 1000, ["a " * 100_000]), store_schema=False)
    tracemalloc.start()
    assert "row 1: a sentence of 199,999 characters" in refusal(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000_000


def test_a_zip_of_vectors_is_judged_by_its_index(small_limit, tmp_path):
    with zipfile.ZipFile(tmp_path / "v.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("v.txt", HUGE)
    with pytest.raises(UserError, match=PAST_THE_RATIO):
        list(read_vectors(tmp_path / "v.zip"))
