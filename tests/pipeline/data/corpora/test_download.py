import hashlib
import io
import zipfile

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.corpora.catalogue import CORPORA, Corpus, CorpusFile
from mpsim.pipeline.data.corpora.download import corpus_info, download
from mpsim.pipeline.data.corpora.fetch import RemoteFile, Unavailable
from mpsim.pipeline.data.split import shared_rows
from mpsim.pipeline.data.task_files import check_counts, read_task
from mpsim.pipeline.workspace.params import load_params


def test_members_of_an_archive_take_their_places_after_one_download(web, monkeypatch, tmp_path):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in ("input", "gold", "unwanted"):
            archive.writestr(f"v1/{name}", f"the {name}")
    checksum = f"sha256:{hashlib.sha256(packed.getvalue()).hexdigest()}"
    remote = RemoteFile("toy/all.zip", checksum, (web.serve("/all.zip", packed.getvalue()),))
    files = {"a.txt": CorpusFile(remote, "v1/input"), "b.txt": CorpusFile(remote, "v1/gold")}
    monkeypatch.setitem(CORPORA, "toy", Corpus("Toy pairs", None, files))

    download("toy", "public", tmp_path)
    texts = {file.name: file.read_text() for file in (tmp_path / "toy").glob("*") if file.name != "origin.json"}
    assert texts == {"a.txt": "the input", "b.txt": "the gold"}
    assert corpus_info(tmp_path / "toy").title == "Toy pairs"
    assert web.requests == ["/all.zip"]


def test_a_bare_mirror_hears_of_every_file_once(empty_mirror, tmp_path):
    with pytest.raises(Unavailable, match="The mirror lacks") as refusal:
        download("sts", "public", tmp_path)
    assert str(refusal.value).count("sts2017/Sts2017.gs.zip") == 1
    assert not (tmp_path / "sts").exists()


def test_a_corpus_without_a_stand_in_says_so(tmp_path):
    with pytest.raises(UserError, match=r"no stand-in for 'sts'.*download\.source"):
        download("sts", "sample", tmp_path)


@pytest.fixture(scope="module")
def read(mirror, tmp_path_factory):
    """Read a task of params.yaml from the mirror's files, and check its counts."""
    root, tasks = tmp_path_factory.mktemp("sts"), load_params(PACKAGE_ROOT / "params.yaml").tasks
    for name in ("sts", "stsb"):
        download(name, "public", root / "data" / "raw")

    def read_and_check(name):
        readings = read_task(name, tasks[name], root / tasks[name].folder)
        check_counts(name, tasks[name], readings)
        return {split: [reading.pairs for reading in files] for split, files in readings.items()}

    return read_and_check


def test_the_pool_and_the_benchmark_against_seven_english_tracks(read):
    semeval, benchmark = read("sts2017"), read("stsb")
    assert sum(map(len, semeval["train"])) == 11_028
    assert [len(track) for track in semeval["test"]] == [250] * 7
    for side in (side for track in semeval["test"] for side in (track.a, track.b)):
        assert sum(bool({"the", "is", "are"} & set(text.lower().split())) for text in side) > 100

    track_5 = semeval["test"][5]
    assert not any(shared_rows(part, track_5) for part in semeval["train"])
    assert [len(shared_rows(pairs, track_5)) for (pairs,) in benchmark.values()] == [0, 125, 125]


def test_past_tracks_leave_the_pool(read):
    past = read("sts-past")
    assert [len(track) for track in past["test"]] == [561, 230, 750]
    assert sum(map(len, past["train"] + past["test"])) == 11_028
