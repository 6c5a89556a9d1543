"""The download stage: put a corpus, or the description of the spaCy model, under data/raw."""

import logging
import shutil
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned

from .catalogue import CORPORA, DownloadSource
from .fetch import Unavailable
from .sample_model import SAMPLE
from .spacy_model import SpacyModel, obtain_model

logger = logging.getLogger(__name__)

_INFO, _MODEL = "origin.json", "model.json"


class CorpusInfo(Versioned):
    """Which corpus a downloaded folder holds, and whether it is the real one or the sample."""

    source: DownloadSource
    title: str


def download(name: str, source: DownloadSource, raw: Path) -> None:
    """Fill the folder `name` of `raw`. The spaCy model is too large to copy into every workspace."""
    if name == "spacy":
        model = obtain_model(source)
        write_stored(model, raw / name / _MODEL)
        logger.info(f"spacy: {model.title}")
        return
    if name not in CORPORA:
        raise UserError(f"There is no download named '{name}'. {suggestion(name, [*CORPORA, 'spacy'])}")
    info = CorpusInfo(source=source, title=corpus_title(name, source))
    for place, file in corpus_files(name, source).items():
        with replacing(raw / name / place) as scratch:
            shutil.copyfile(file, scratch)
    write_stored(info, raw / name / _INFO)
    logger.info(f"{name}: {info.title}")


def corpus_files(name: str, source: DownloadSource) -> dict[str, Path]:
    """Each file's place in the corpus's folder, and a local copy of it."""
    files = CORPORA[name].files
    if source == "sample":
        return {place: SAMPLE / "corpora" / name / place for place in files}
    try:
        return {place: content.local_copy() for place, content in files.items()}
    except Unavailable as error:
        if len(files) == 1:
            raise
        names = ", ".join(sorted({remote.name for content in files.values() for remote in content.remotes}))
        raise Unavailable(f"{error}\nIn all, {name} needs {names}.") from None


def corpus_title(name: str, source: DownloadSource) -> str:
    title = CORPORA[name].sample_title if source == "sample" else CORPORA[name].title
    if title is None:
        raise UserError(
            f"The bundled sample has no stand-in for '{name}'. In params.yaml, set download.source to public, "
            f"or remove {name} from download.names and the tasks that read it."
        )
    return title


def corpus_info(folder: Path) -> CorpusInfo | None:
    """None for a folder of the user's own."""
    return read_stored(CorpusInfo, folder / _INFO) if (folder / _INFO).exists() else None


def downloaded_model(raw: Path) -> SpacyModel:
    return read_stored(SpacyModel, raw / "spacy" / _MODEL)
