"""The public corpora, and what goes where in the folder of each. docs/data.md has their credit and terms."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from mpsim.pipeline.core.cache import cached_folder
from mpsim.pipeline.core.files import value_digest

from . import addresses
from .fetch import RemoteFile, fetch


@dataclass(frozen=True)
class CorpusFile:
    """A file of a corpus: a public file, or one `member` of a public zip archive."""

    remote: RemoteFile
    member: str | None = None

    def local_copy(self) -> Path:
        file = fetch(self.remote)
        if self.member is None:
            return file
        with zipfile.ZipFile(file) as archive:
            return cached_folder(f"unpacked/{value_digest(self.remote.checksum)}", archive.extractall) / self.member


@dataclass(frozen=True)
class Corpus:
    """A public corpus. Reports show its `title`, or the `sample_title` of its bundled stand-in if that was used."""

    title: str
    sample_title: str | None
    files: Mapping[str, CorpusFile]  # by their places in the corpus's folder


def _as_mirrored(remotes: Iterable[RemoteFile], without: str) -> dict[str, CorpusFile]:
    return {remote.name.removeprefix(without): CorpusFile(remote) for remote in remotes}


def _sts_2017_in_english() -> Iterator[tuple[str, CorpusFile]]:
    """A translation takes the name of its original, by which the reader finds the gold file beside it."""
    inputs = {each.name.partition(".")[2]: CorpusFile(each) for each in addresses.STS_2017_TRANSLATIONS}
    inputs["track5.en-en"] = CorpusFile(addresses.STS_2017_INPUT, "STS2017.eval.v1.1/STS.input.track5.en-en.txt")
    for track, content in inputs.items():
        gold = f"STS.gs.{track}.txt"
        yield f"2017-english/STS.input.{track}.txt", content
        yield f"2017-english/{gold}", CorpusFile(addresses.STS_2017_GOLD, f"STS2017.gs/{gold}")


CORPORA = {
    "sick": Corpus(
        "SICK (Marelli et al. 2014)",
        "a model-labelled sample in SICK's format, not SICK",
        _as_mirrored(addresses.SICK, without="sick/"),
    ),
    "msrvid": Corpus(
        "MSRVID of SemEval-2012 (Agirre et al. 2012)",
        "a model-labelled sample in MSRVID's format, not MSRVID",
        _as_mirrored(addresses.MSRVID, without="sts2012/"),
    ),
    "msrp": Corpus(
        "MSRP (Dolan et al. 2004)",
        "a model-labelled sample in MSRP's format, not MSRP",
        _as_mirrored(addresses.MSRP, without="msrp/"),
    ),
    "sts": Corpus(
        "SemEval's STS tasks (Agirre et al. 2012, 2013, 2015, 2016; Cer et al. 2017), in English or machine-translated",
        None,
        _as_mirrored(addresses.STS_POOL, without="sts") | dict(_sts_2017_in_english()),
    ),
    "stsb": Corpus(
        "the STS Benchmark (Cer et al. 2017)",
        None,
        _as_mirrored(addresses.STS_BENCHMARK, without="stsb/"),
    ),
    "ppdb": Corpus(
        "PPDB (Ganitkevitch et al. 2013)",
        "a model-labelled sample of word pairs, not PPDB",
        _as_mirrored(addresses.PPDB, without="ppdb/"),
    ),
}
