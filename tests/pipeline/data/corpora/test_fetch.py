import hashlib
import socket

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import cached_folder, checksum
from mpsim.pipeline.data.corpora import fetch as fetching
from mpsim.pipeline.data.corpora.fetch import RemoteFile, Unavailable, fetch

CONTENT = b"a corpus\n" * 1000
SHA256 = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


def remote(*urls, expected=SHA256):
    return RemoteFile("toy/train.txt", expected, urls)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("expected", [SHA256, f"md5:{hashlib.md5(CONTENT).hexdigest()}", None])
def test_a_file_is_downloaded_once(web, expected):
    file = remote(web.serve("/a", CONTENT), expected=expected)
    assert fetch(file).read_bytes() == fetch(file).read_bytes() == CONTENT
    assert web.requests == ["/a"]


def test_a_dead_link_falls_back_to_the_next(web):
    assert fetch(remote(web.serve("/gone", 404), web.serve("/b", CONTENT))).read_bytes() == CONTENT
    assert web.requests == ["/gone", "/b"]


def test_passing_faults_are_retried(web):
    assert fetch(remote(web.serve("/a", 503, web.cut_off(CONTENT), CONTENT))).read_bytes() == CONTENT
    assert len(web.requests) == 3


@pytest.mark.parametrize("expected", [SHA256, None])
def test_a_cut_off_file_is_never_kept(web, empty_cache, expected):
    with pytest.raises(Unavailable, match="cut off"):
        fetch(remote(web.serve("/a", web.cut_off(CONTENT)), expected=expected))
    assert files_in(empty_cache) == []


def test_a_wrong_file_is_never_kept(web, empty_cache):
    with pytest.raises(Unavailable, match="wrong checksum"):
        fetch(remote(web.serve("/a", b"<html>Please log in</html>")))
    assert files_in(empty_cache) == []


def test_a_damaged_cache_is_mended(web):
    file = remote(web.serve("/a", CONTENT))
    fetch(file).write_bytes(b"oops")
    assert fetch(file).read_bytes() == CONTENT


def test_with_no_source_in_reach_it_fails_without_waiting_and_says_what_to_do(web, monkeypatch):
    pauses = []
    monkeypatch.setattr(fetching, "_PAUSES", (0, 1, 4))
    monkeypatch.setattr(fetching.time, "sleep", pauses.append)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        refused = f"http://127.0.0.1:{not_listening.getsockname()[1]}/a"
        with pytest.raises(Unavailable) as failure:
            fetch(remote(refused, web.serve("/gone", 404)))
    for part in (f"{refused}: no connection", "status 404", "FOLDER/toy/train.txt", "MPSIM_MIRROR"):
        assert part in str(failure.value)
    assert sum(pauses) == 0


def test_with_a_mirror_no_url_is_tried(web, empty_mirror):
    file = remote(web.serve("/a", CONTENT))
    copy = empty_mirror / file.name
    with pytest.raises(Unavailable, match=f"as {copy}"):
        fetch(file)
    copy.parent.mkdir()
    copy.write_bytes(CONTENT[:-1])
    with pytest.raises(UserError, match="cut off or altered"):
        fetch(file)
    copy.write_bytes(CONTENT)
    assert fetch(file) == copy
    assert web.requests == []


def test_a_mistyped_mirror_is_not_ignored(web, monkeypatch, tmp_path):
    monkeypatch.setenv("MPSIM_MIRROR", str(tmp_path / "typo"))
    with pytest.raises(UserError, match="not a folder"):
        fetch(remote(web.serve("/a", CONTENT)))


def test_an_interrupted_fill_leaves_nothing_in_the_cache(empty_cache):
    def interrupted(folder):
        folder.mkdir()
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("thing", interrupted)
    assert list(cached_folder("thing", lambda folder: folder.mkdir()).iterdir()) == []
    assert not list(empty_cache.rglob("half"))


def test_a_remembered_checksum_follows_the_file(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.core.files._WORTH_REMEMBERING", 0)
    file = tmp_path / "large"
    file.write_bytes(CONTENT)
    assert checksum(file) == checksum(file) == SHA256
    assert len(files_in(empty_cache)) == 1
    file.write_bytes(CONTENT + b"more")
    assert checksum(file) != SHA256
