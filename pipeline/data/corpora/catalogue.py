"""The public corpora, and what goes where in the folder of each. docs/data.md has their credit and terms."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from mpsim.pipeline.core.files import cached_folder, value_digest, write_text

from . import addresses
from .answer_selection import trecqa, wikiqa
from .fetch import RemoteFile, fetch

DownloadSource = Literal["public", "sample"]

_TRACKS_OF_2017 = [
    f"track{name}" for name in ("1.ar-ar", "2.ar-en", "3.es-es", "4a.es-en", "4b.es-en", "5.en-en", "6.tr-en")
]


@dataclass(frozen=True)
class CorpusFile:
    """A file of a corpus: a public file, or one `member` of a public zip archive."""

    remote: RemoteFile
    member: str | None = None

    @property
    def remotes(self) -> Sequence[RemoteFile]:
        return [self.remote]

    def local_copy(self) -> Path:
        file = fetch(self.remote)
        if self.member is None:
            return file
        with zipfile.ZipFile(file) as archive:
            return cached_folder(f"unpacked/{value_digest(self.remote.checksum)}", archive.extractall) / self.member


@dataclass(frozen=True)
class ConvertedFile:
    """A file of a corpus whose text `convert` makes from public files, in a format that mpsim reads."""

    remotes: Sequence[RemoteFile]
    convert: Callable[..., str]

    def local_copy(self) -> Path:
        text = self.convert(*map(fetch, self.remotes))
        return cached_folder(f"converted/{value_digest(text)}", lambda to: write_text(to / "text", text)) / "text"


@dataclass(frozen=True)
class Corpus:
    """A public corpus. Reports show its `title`, or the `sample_title` of its bundled stand-in if that was used."""

    title: str
    sample_title: str | None
    files: Mapping[str, CorpusFile | ConvertedFile]  # by their places in the corpus's folder


def _as_mirrored(remotes: Iterable[RemoteFile], without: str) -> dict[str, CorpusFile]:
    return {remote.name.removeprefix(without): CorpusFile(remote) for remote in remotes}


def _sts_2017(folder: str, translations: Iterable[RemoteFile] = ()) -> Iterator[tuple[str, CorpusFile]]:
    """A translation takes the name of its original, by which the reader finds the gold file beside it."""
    translated = {each.name.partition(".")[2]: CorpusFile(each) for each in translations}
    for track in _TRACKS_OF_2017:
        pairs, gold = f"STS.input.{track}.txt", f"STS.gs.{track}.txt"
        original = CorpusFile(addresses.STS_2017_INPUT, f"STS2017.eval.v1.1/{pairs}")
        yield f"{folder}/{pairs}", translated.get(track, original)
        yield f"{folder}/{gold}", CorpusFile(addresses.STS_2017_GOLD, f"STS2017.gs/{gold}")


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
        _as_mirrored(addresses.STS_POOL, without="sts")
        | dict(_sts_2017("2017-english", addresses.STS_2017_TRANSLATIONS)),
    ),
    "sts-original": Corpus(
        "SemEval's STS tasks (Agirre et al. 2012, 2013, 2015, 2016; Cer et al. 2017), each in its own languages",
        None,
        _as_mirrored(addresses.STS_POOL, without="sts") | dict(_sts_2017("2017")),
    ),
    "stsb": Corpus(
        "the STS Benchmark (Cer et al. 2017)",
        None,
        _as_mirrored(addresses.STS_BENCHMARK, without="stsb/"),
    ),
    "trecqa": Corpus(
        "TrecQA (Wang et al. 2007; Yao et al. 2013), with its small training set",
        None,
        {
            f"{version}/{split}.csv": ConvertedFile([xml], partial(trecqa, clean=version == "clean"))
            for version in ("raw", "clean")
            for split, xml in addresses.TRECQA.items()
        },
    ),
    "wikiqa": Corpus(
        "WikiQA (Yang et al. 2015), the questions that have an answer",
        None,
        {
            f"{split}.csv": ConvertedFile(files, partial(wikiqa, split=split))
            for split, files in addresses.WIKIQA.items()
        },
    ),
    "ppdb": Corpus(
        "PPDB (Ganitkevitch et al. 2013)",
        "a model-labelled sample of word pairs, not PPDB",
        _as_mirrored(addresses.PPDB, without="ppdb/"),
    ),
}
