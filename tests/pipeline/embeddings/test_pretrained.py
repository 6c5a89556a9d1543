import gzip
import hashlib
import shutil

import numpy as np
import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.data.corpora.sample_model import SAMPLE
from mpsim.pipeline.data.corpora.spacy_model import obtain_model
from mpsim.pipeline.embeddings.pretrained import VectorSource, file_source, model_source, open_source
from mpsim.pipeline.embeddings.settings import GloveSettings

VECTORS = b"cat 1 2\ndog 3 4\ncat 5 6\n"


@pytest.fixture
def own(tmp_path, empty_mirror):
    (tmp_path / "words").mkdir()
    (tmp_path / "words" / "mine.txt").write_bytes(VECTORS)
    return file_source(GloveSettings(path="words/mine.txt"), tmp_path)


def test_a_spacy_model_opens_from_its_stored_name():
    stored = model_source(obtain_model("sample")).model_dump_json()
    table = open_source(VectorSource.model_validate_json(stored))
    with np.load(SAMPLE / "words.npz") as sample:
        assert np.array_equal(table.lookup(sample["words"].tolist()), sample["vectors"])
    assert isinstance(table.vectors, np.memmap)
    assert "sample" in table.source


def test_the_real_model_opens_with_every_key(mirror):
    table = open_source(model_source(obtain_model()))
    assert (len(table.rows), table.vectors.shape) == (684_830, (342_918, 300))


def test_a_conversion_that_may_be_wrong_is_never_served(own, tmp_path, empty_cache):
    open_source(own, tmp_path)
    (empty_cache / "vectors" / "2").rename(empty_cache / "vectors" / "1")
    with pytest.raises(UserError, match="is missing"):
        open_source(own)


def test_a_file_is_converted_once_and_repeats_are_reported(own, tmp_path, capsys):
    assert open_source(own, tmp_path).lookup(["Cat", "dog"]).tolist() == [[1, 2], [3, 4]]
    assert "1 of 3 left out" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "words")
    assert open_source(own).digest == open_source(own, tmp_path).digest
    assert str(tmp_path) not in own.model_dump_json()


def test_on_another_machine_the_file_is_found_by_name_and_checksum(own, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    with pytest.raises(UserError, match=f"missing.*{own.checksum}"):
        open_source(own, elsewhere)
    (elsewhere / "mine.txt").write_bytes(b"cat 9 9\n")
    with pytest.raises(UserError, match="not the vector file that was used"):
        open_source(own, elsewhere)
    (elsewhere / "mine.txt").write_bytes(VECTORS)
    assert open_source(own, elsewhere).lookup(["cat"]).tolist() == [[1, 2]]


def test_an_edited_file_is_converted_again(own, tmp_path):
    open_source(own, tmp_path)
    (tmp_path / own.path).write_bytes(b"cat 7 8\n")
    assert open_source(file_source(GloveSettings(path=own.path), tmp_path), tmp_path).lookup(["cat"])[0, 0] == 7
    with pytest.raises(UserError, match="does not have the checksum"):
        file_source(GloveSettings(path=own.path, checksum=own.checksum), tmp_path)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_url_is_downloaded_once_and_then_pinned_by_checksum(web, empty_cache, tmp_path, pinned):
    packed = gzip.compress(VECTORS)
    expected = f"sha256:{hashlib.sha256(packed).hexdigest()}"
    settings = GloveSettings(url=web.serve("/v.gz", packed, b"cat 9 9\n"), checksum=expected if pinned else None)
    source = file_source(settings, tmp_path)
    assert source.checksum == expected
    assert open_source(source).lookup(["dog"]).tolist() == [[3, 4]]
    assert web.requests == ["/v.gz"]
    shutil.rmtree(empty_cache)
    with pytest.raises(UserError, match="wrong checksum"):
        open_source(source)


def test_a_well_known_file_has_a_place_in_the_mirror(empty_mirror, tmp_path):
    source = file_source(GloveSettings(url="stanford"), tmp_path)
    assert "Stanford" in source.description
    with pytest.raises(UserError, match=r"mirror lacks vectors/glove\.840B\.300d\.zip"):
        open_source(source)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"url": "mine.txt"}, "a file goes in `path`"),
        ({"url": "stanford", "path": "mine.txt"}, "not both"),
        ({"member": "50d.txt"}, "set `path` or `url` too"),
    ],
)
def test_contradictory_settings_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        validate(GloveSettings, values, "params.yaml")
