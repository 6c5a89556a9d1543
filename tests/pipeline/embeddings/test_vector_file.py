import bz2
import gzip
import io
import lzma
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.embeddings.vector_file import MAX_LINE_BYTES, read_vectors

CLEAN = "the 0.5 -1.25 2\ncafé 1e-3 0 0.75\n007 1 2 3\n"
EXPECTED = [("the", [0.5, -1.25, 2]), ("café", [np.float32(1e-3), 0, 0.75]), ("007", [1, 2, 3])]


def zipped(*members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members:
            archive.writestr(name, member)
    return content.getvalue()


def tarred(member):
    entry = tarfile.TarInfo("v.txt")
    entry.size = len(member)
    return entry.tobuf() + member.ljust(512, b"\0")


def as_binary(entries, end=b"\n"):
    records = (word.encode() + b" " + np.array(vector, "<f4").tobytes() + end for word, vector in entries)
    return f"{len(entries)} {len(entries[0][1])}\n".encode() + b"".join(records)


def as_text(entries, header, gap=" ", end="\n"):
    lines = [gap.join([word, *map(repr, vector)]) for word, vector in entries]
    return "".join(line + end for line in [f"{len(entries)} {len(entries[0][1])}"] * header + lines).encode()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "file"

    def read_content(content, member=None):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [(word, vector.tolist()) for word, vector in read_vectors(path, member)]

    return read_content


FORMS = {
    "glove": CLEAN,
    "word2vec text": "3 3\n" + CLEAN,
    "fasttext": "3 3\n" + CLEAN.replace("\n", " \n"),
    "word2vec binary": as_binary(EXPECTED),
    "binary without line feeds": as_binary(EXPECTED, b""),
    "gzipped binary": gzip.compress(as_binary(EXPECTED)),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(as_binary(EXPECTED)),
    "zipped with extras": zipped(("README", "Hello"), ("__MACOSX/._v.txt", "x"), ("d/v.txt", CLEAN)),
    "tabs": CLEAN.replace(" ", "\t"),
    "bom and header": "\ufeff3 3\n" + CLEAN,
    "crlf and blank lines": "\r\n" + CLEAN.replace("\n", "\r\n\r\n"),
    "cr": ("3 3\n" + CLEAN).replace("\n", "\r"),
    "no final line feed": CLEAN.rstrip(),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(read, form):
    assert read(FORMS[form]) == EXPECTED


@pytest.mark.parametrize("binary", [False, True])
def test_files_that_gensim_writes(read, tmp_path, binary):
    from gensim.models import KeyedVectors

    written = KeyedVectors(3)
    written.add_vectors(*map(list, zip(*EXPECTED, strict=True)))
    written.save_word2vec_format(tmp_path / "v", binary=binary)
    assert read((tmp_path / "v").read_bytes()) == EXPECTED


@pytest.mark.parametrize("word", [". . .", "at name@domain.com", "route 66", "1\xa01/2", "\xa0", "\x85", " ", "nan"])
def test_odd_words_are_kept_even_on_the_first_line(read, word):
    assert read(f"{word} 4 5 6\n{CLEAN}") == [(word, [4, 5, 6]), *EXPECTED]


tokens = st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters=" \ufeff"), min_size=1, max_size=8)
phrases = st.builds("{} {}".format, tokens, st.text("abc.", min_size=1))
packings = st.sampled_from([bytes, gzip.compress, lambda content: zipped(("v", content))])


@st.composite
def tables(draw, words, min_dim):
    keys = draw(st.lists(words, min_size=1, max_size=6))
    values = st.floats(allow_nan=False, allow_infinity=False, width=32)
    matrix = draw(arrays(np.float32, (len(keys), draw(st.integers(min_dim, 12))), elements=values))
    return list(zip(keys, matrix.tolist(), strict=True))


@given(tables(tokens | phrases, 1), st.booleans(), st.sampled_from(" \t"), st.sampled_from(["\n", " \r\n"]), packings)
def test_any_table_survives_as_text(read, entries, header, gap, end, pack):
    assert read(pack(as_text(entries, header, gap, end))) == entries


@given(tables(tokens, 4), st.sampled_from([b"", b"\n"]), packings)
def test_any_table_survives_as_binary(read, entries, end, pack):
    content = as_binary(entries, end)
    assume(min(content) < 9)  # a few floats may spell nothing but letters, and are then refused as broken text
    assert read(pack(content)) == entries


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("dim", [6, 50])
def test_phrases_in_a_binary_file_are_kept(read, dim, end):
    keys = [
        "ice cream",
        "the",
        "the cat sat",
        "New York",
        "route 66",
        ". . .",
        "a b",
        "café au lait",
        "東京 タワー",
    ] * 40
    vectors = np.random.default_rng(0).normal(size=(len(keys), dim)).astype("<f4")
    vectors[1:9, 0] = np.frombuffer(b"ab ?", "<f4")  # 0.63, which reads as more of the key
    vectors[9:18] = 0
    entries = list(zip(keys, vectors.tolist(), strict=True))
    assert read(as_binary(entries, end)) == entries


@given(st.sampled_from(list(FORMS.values())), st.integers(0, 400), st.integers(0, 8), st.binary(max_size=8))
def test_a_damaged_file_gives_finite_vectors_of_one_size_or_a_message(read, form, at, lost, inserted):
    content = form.encode() if isinstance(form, str) else form
    at %= len(content)
    try:
        vectors = [vector for _, vector in read(content[:at] + inserted + content[at + lost :])]
    except UserError:
        return
    assert np.isfinite(np.array(vectors)).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no vectors"),
        (CLEAN + "short 1 2", "line 4 .*3 numbers, but found 2"),
        (CLEAN + "long 0.1 0.2 0.3 0.4", "line 4 .*3 numbers, but found 4"),
        (CLEAN + "typo 1 2,5 3", "line 4 .*'2,5' is not one"),
        (CLEAN + "void 1 nan 3", "line 4 .*finite"),
        (CLEAN + "huge 1 1e39 3", "line 4 .*finite"),
        ("the\tabout\t0.5\t1.5\n", "line 1 .*2 numbers, but found 3"),
        ("0.1 0.2 0.3\n0.4 0.5 0.6\n", "numbers but no words"),
        ("the,0.5,1.5\n", "line 1 .*blanks between"),
        ("5 3\n" + CLEAN, "announces 5 vectors, but it holds 3"),
        ("3 4\n" + CLEAN, "line 2 .*4 numbers, but found 3"),
        (as_binary(EXPECTED)[:-5], "cut off or damaged at vector 3 of 3"),
        (as_binary(EXPECTED) + b"more", "goes on after"),
        (as_binary([("a", [1, np.inf])]), "vector 1: .*finite"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut off"),
        (bz2.compress(CLEAN.encode())[:-12] + b"x" * 12, "damaged or cut off"),
        (lzma.compress(CLEAN.encode())[:-12] + b"x" * 12, "damaged or cut off"),
        (tarred(CLEAN.encode()), "a tar archive. Unpack it"),
        (gzip.compress(tarred(CLEAN.encode())), "a tar archive. Unpack it"),
        (b"7z\xbc\xaf\x27\x1c\0\4", "a 7z archive. Unpack it"),
        (b"\x28\xb5\x2f\xfd\x24\x10", "Zstandard. Unpack it"),
        (zipped(("v.gz", gzip.compress(CLEAN.encode()))), "packed twice. Unpack it"),
        (gzip.compress(zipped(("v", CLEAN))), "packed twice. Unpack it"),
        (gzip.compress(b"a 1 2" + b"\n" * 200_000), "over 100,000 empty lines"),
        (zipped(("v", CLEAN))[:-30], "cut off or damaged"),
        (zipped(("50d.txt", CLEAN), ("100d.txt", CLEAN)), "50d.txt, 100d.txt.*member"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "Unpack it"),
        (b"\x93NUMPY\x01\0", "neither text nor"),
        ("x" * (MAX_LINE_BYTES + 1), "line 1: over"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_place_and_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_member_of_an_archive_can_be_chosen(read):
    assert read(zipped(("a.txt", "x 1 2"), ("b.txt", CLEAN)), "b.txt") == EXPECTED


@pytest.mark.parametrize("write", [as_binary, lambda entries: as_text(entries, header=False)])
def test_memory_does_not_grow_with_the_file(tmp_path, write):
    path = tmp_path / "large.gz"
    path.write_bytes(gzip.compress(write([("w" * 1000, [0.5] * 8)] * 5000), 1))
    tracemalloc.start()
    count = sum(1 for _ in read_vectors(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 5000
    assert peak < 1_500_000
