import hashlib
import io
import sys
import zipfile
from dataclasses import replace

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.corpora import spacy_model
from mpsim.pipeline.data.corpora.spacy_model import copy_model, model_folder, obtain_model

RELEASE = "en_core_web_lg-3.8.0"
VECTORS = b"stand-in vectors"


def sha256(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def unpack(parent, vectors=VECTORS):
    (parent / RELEASE / "vocab").mkdir(parents=True)
    (parent / RELEASE / "vocab" / "vectors").write_bytes(vectors)
    return parent / RELEASE


@pytest.fixture(autouse=True)
def wheel(web, monkeypatch, tmp_path):
    """A machine without the model or micromamba, whose release URL serves a tiny stand-in."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"en_core_web_lg/{RELEASE}/vocab/vectors", VECTORS)
    packed = content.getvalue()
    served = replace(spacy_model._WHEEL, checksum=sha256(packed), urls=(web.serve("/wheel", packed),))
    monkeypatch.setattr(spacy_model, "_WHEEL", served)
    monkeypatch.setattr(spacy_model, "_VECTORS_CHECKSUM", sha256(VECTORS))
    monkeypatch.setattr(spacy_model, "_PACKAGE", "stand_in_model")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return packed


@pytest.fixture
def micromamba(tmp_path):
    def install(vectors):
        script = tmp_path / "bin" / "micromamba"
        script.parent.mkdir()
        source = unpack(tmp_path / "channel", vectors).parent
        script.write_text(f"#!{sys.executable}\nimport shutil, sys\nshutil.copytree({str(source)!r}, sys.argv[4])\n")
        script.chmod(0o755)

    return install


def test_the_wheel_is_unpacked_into_the_cache_once(web, empty_cache):
    model = obtain_model()
    assert model.checksums == {"vocab/vectors": sha256(VECTORS)}
    assert model_folder(model) == empty_cache / "spacy" / RELEASE
    assert str(empty_cache) not in model.model_dump_json()
    assert web.requests == ["/wheel"]
    assert not list(empty_cache.rglob("*.whl"))


def test_an_installed_package_comes_first(web, tmp_path, monkeypatch):
    folder = unpack(tmp_path / "site" / "stand_in_model")
    (folder.parent / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert model_folder(obtain_model()) == folder
    assert web.requests == []


def test_the_mirror_may_hold_the_wheel(web, empty_mirror, wheel):
    (empty_mirror / "spacy").mkdir()
    (empty_mirror / spacy_model._WHEEL.name).write_bytes(wheel)
    assert (model_folder(obtain_model()) / "vocab" / "vectors").read_bytes() == VECTORS
    assert (empty_mirror / spacy_model._WHEEL.name).exists()
    assert web.requests == []


def test_the_mirror_may_hold_the_folder_which_is_checked(empty_mirror):
    folder = unpack(empty_mirror / "spacy")
    assert model_folder(obtain_model()) == folder
    (folder / "vocab" / "vectors").write_bytes(VECTORS[:-1])
    with pytest.raises(UserError, match="cut off"):
        obtain_model()


def test_conda_forge_supplies_what_the_mirror_lacks(web, empty_mirror, micromamba):
    micromamba(VECTORS)
    assert obtain_model().checksums == {"vocab/vectors": sha256(VECTORS)}
    assert web.requests == []


def test_a_wrong_model_from_conda_forge_is_not_kept(empty_mirror, empty_cache, micromamba):
    micromamba(b"other vectors")
    with pytest.raises(UserError, match="wrong checksum"):
        obtain_model()
    assert not list(empty_cache.rglob("vectors"))


def test_with_no_source_every_remedy_is_named(web):
    web.serve("/wheel", 404)
    with pytest.raises(UserError, match=r"(?s)status 404.*MPSIM_MIRROR.*micromamba.*inputs=\[learned\]"):
        obtain_model()


def test_a_model_that_changed_is_refused():
    model = obtain_model()
    (model_folder(model) / "vocab" / "vectors").write_bytes(b"other vectors")
    with pytest.raises(UserError, match="not the file that was used before"):
        model_folder(model)


def test_the_parser_is_part_of_a_models_name_and_of_its_copies(empty_mirror, tmp_path):
    folder = unpack(empty_mirror / "spacy")
    named_without_parser = obtain_model()
    for component in ("parser", "ner"):
        (folder / component).mkdir()
        (folder / component / "model").write_text("weights")
    model = obtain_model()
    copy_model(model_folder(model), tmp_path / "copy")
    assert {part.name for part in (tmp_path / "copy").iterdir()} == {"vocab", "parser"}

    (folder / "parser" / "model").write_text("other weights")
    assert model_folder(named_without_parser) == folder
    with pytest.raises(UserError, match="parser/model is not the file that was used"):
        model_folder(model)
