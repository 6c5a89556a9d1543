import io

import pytest

from mpsim.pipeline.core.decoding import EncodingError, TextFile
from mpsim.pipeline.core.yaml_reader import read_yaml

LINES = ["A man cooks rice.", "The café is shut today."] * 40
ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "cp1252": "Windows-1252",
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16LE",
    "utf-16-be": "UTF-16BE",
    "utf-32": "UTF-32",
}


def lines(content, encoding=None):
    return [line for _, line in TextFile(io.BytesIO(content), "file", encoding)]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_sample_may_end_anywhere(encoding, line_end, monkeypatch):
    content = line_end.join(LINES).encode(encoding)
    for size in range(600, 690):
        monkeypatch.setattr("mpsim.pipeline.core.decoding._SAMPLE_BYTES", size)
        text = TextFile(io.BytesIO(content), "file")
        assert (text.encoding, list(text)) == (ENCODINGS[encoding], list(enumerate(LINES, 1)))


@pytest.mark.parametrize("content", ["", "a", "1\n", "1\n0\n", "a,b\n", "é\n", "charset=cp1252, é\n", "日本語,中文\n"])
def test_tiny_files(content, caplog):
    assert lines(content.encode()) == content.splitlines()
    assert not caplog.messages


@pytest.mark.parametrize(
    "content", ["−0.5\n", "a,b,–\n", "x y\tz w\t½\n", "°C,£5\n", "Да,Нет\n", "\x1b[31mred,b\n" * 2]
)
def test_short_valid_utf_8_is_read_as_that(content):
    text = TextFile(io.BytesIO(content.encode()), "file")
    assert (text.encoding, [line for _, line in text]) == ("UTF-8", content.splitlines())


@pytest.mark.parametrize(("content", "encoding"), [("猫が寝ている。", "cp932"), ("고양이가 잔다.", "cp949")])
def test_another_script_does_not_pass_for_windows_1252(content, encoding):
    with pytest.raises(EncodingError, match=f"perhaps {encoding}"):
        lines(content.encode(encoding) * 3)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be"])
def test_a_guess_shows_one_word_unless_the_encoding_was_named(encoding, caplog):
    content = "\n".join(LINES).encode(encoding)
    assert lines(content) == lines(content, encoding) == LINES
    assert caplog.messages == [f"file: read as {ENCODINGS[encoding]}: line 2 has 'café'."]


def test_a_bad_byte_after_the_sample_is_refused_with_its_line(monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.core.decoding._SAMPLE_BYTES", 600)
    with pytest.raises(EncodingError, match="file, line 81: not valid UTF-8"):
        lines("\n".join(LINES).encode() + b"\nA caf\xe9")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_yaml_is_decoded_like_any_text(encoding, tmp_path):
    (tmp_path / "params.yaml").write_bytes("folder: data/café\r\nseeds: [1, 2]\r\n".encode(encoding))
    assert read_yaml(tmp_path / "params.yaml") == {"folder": "data/café", "seeds": [1, 2]}
