"""Pretrained vectors: name them by checksum, and open them on any machine as a memory-mapped table."""

import itertools
import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import cached_folder, checksum, has_checksum, value_digest
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.corpora.fetch import RemoteFile, fetch, mirror
from mpsim.pipeline.data.corpora.spacy_model import VECTOR_KEYS, VECTORS, SpacyModel, model_folder

from .learned import read_fasttext
from .settings import PUBLIC_VECTORS, PretrainedSettings, PublicVectors
from .table import (
    COMMON_WORDS,
    EmbeddingTable,
    SubwordTable,
    load_table,
    principal_axes,
    save_table,
    write_index,
    write_vectors,
)
from .vector_file import is_fasttext_model, read_vectors

logger = logging.getLogger(__name__)

_CACHE = "vectors/2"  # count up when a change to the conversion makes old results wrong
_MODEL_INDEXES = "vectors/1"
_PROGRESS_EVERY = 250_000  # vectors


class VectorSource(Versioned):
    """The vectors of a spaCy `model`, of a download from `urls`, or of the user's file at `path`.

    With `dim`, they are reduced to that size.
    """

    description: str
    checksum: str
    model: SpacyModel | None = None
    urls: tuple[str, ...] = ()
    path: str = ""
    member: str | None = None
    dim: int | None = None


def model_source(model: SpacyModel) -> VectorSource:
    description = f"GloVe 840B, as held in {model.title}"
    return VectorSource(description=description, checksum=model.checksums[VECTORS], model=model)


def file_source(settings: PretrainedSettings, folder: Path) -> VectorSource:
    """The file that these settings name. A relative path starts at `folder`."""
    if settings.url:
        title, expected, urls = PUBLIC_VECTORS.get(settings.url, PublicVectors("", None, (settings.url,)))
        # A known checksum is enough: the file itself is needed only until it has been converted.
        found = settings.checksum or expected or checksum(fetch(_remote(urls, None)))
        name, path = _file_name(urls), ""
    else:
        file = folder / Path(settings.path).expanduser()
        if not file.is_file():
            raise UserError(f"{file}: no such vector file. Correct the setting `path` under `embeddings`.")
        if settings.checksum and not has_checksum(file, settings.checksum):
            raise UserError(f"{file} does not have the checksum {settings.checksum}. Replace it, or the setting.")
        title, found, urls, name, path = "", checksum(file), (), file.name, settings.path
    description = title or f"the vectors in {settings.member or name} ({found[:19]})"
    return VectorSource(description=description, checksum=found, urls=urls, path=path, member=settings.member)


def sized_source(source: VectorSource, dim: int, folder: Path) -> VectorSource:
    """The source's vectors with `dim` dimensions: all of theirs, or their principal components."""
    whole = open_source(source, folder).dim
    if dim > whole:
        raise UserError(
            f"There are only {whole} dimensions in {source.description}. Remove {dim} from embeddings.fasttext.dims."
        )
    description = f"{source.description}, reduced to {dim} principal components"
    return source if dim == whole else source.model_copy(update={"dim": dim, "description": description})


def open_source(source: VectorSource, folder: Path = Path()) -> EmbeddingTable:
    """All of the source's vectors. The first use converts or indexes them in the user's cache."""
    if source.model:
        return replace(_open_model(source.model), source=source.description)

    def fill(out: Path) -> None:
        if source.dim:
            save_table(_reduced(open_source(source.model_copy(update={"dim": None}), folder), source.dim), out)
        else:
            _convert(_find(source, folder), source.member, out)

    key = value_digest([source.checksum, source.member, *filter(None, [source.dim])])
    return replace(load_table(cached_folder(f"{_CACHE}/{key}", fill)), source=source.description)


def _reduced(table: EmbeddingTable, dim: int) -> EmbeddingTable:
    """The table along the first `dim` principal axes of its common words."""
    common = np.asarray(table.vectors[:COMMON_WORDS], np.float32)
    with threadpool_limits(1):  # sums must not depend on the number of cores
        axes = principal_axes(common - common.mean(axis=0), dim)
        if isinstance(table, SubwordTable):
            table = replace(table, ngrams=replace(table.ngrams, vectors=table.ngrams.vectors @ axes))
        return replace(table, vectors=table.vectors @ axes)


def _file_name(urls: tuple[str, ...]) -> str:
    return Path(urlsplit(urls[0]).path).name or "vectors"


def _remote(urls: tuple[str, ...], expected: str | None) -> RemoteFile:
    return RemoteFile(f"vectors/{_file_name(urls)}", expected, urls)


def _find(source: VectorSource, folder: Path) -> Path:
    if source.urls:
        remote, first_download = _remote(source.urls, source.checksum), _remote(source.urls, None).cached
        return first_download if remote.matches(first_download) else fetch(remote)
    path = Path(source.path).expanduser()
    places = [folder / path, folder / path.name]
    if root := mirror():
        places.append(root / "vectors" / path.name)
    present = [place for place in places if place.is_file()]
    for place in present:
        if has_checksum(place, source.checksum):
            return place
    problem = f"{present[0]} is not the vector file that was used" if present else f"{source.path} is missing"
    raise UserError(f"{problem}. Put the file with the checksum {source.checksum} at {places[1].absolute()}.")


def _convert(file: Path, member: str | None, out: Path) -> None:
    logger.info(f"Converting {file} for quick access. This is done once.")
    if is_fasttext_model(file):
        save_table(read_fasttext(file), out)
        return
    entries = read_vectors(file, member)
    first = next(entries)
    rows: dict[str, int] = {}

    def first_of_each_key() -> Iterator[NDArray[np.float32]]:
        for count, (key, vector) in enumerate(itertools.chain([first], entries), 1):
            if key not in rows:
                rows[key] = len(rows)
                yield vector
            if count % _PROGRESS_EVERY == 0:
                logger.info(f"  {count:,} vectors")
        if count > len(rows):
            logger.warning(
                f"{file}: a repeated word keeps its first vector ({count - len(rows):,} of {count:,} left out)."
            )

    write_vectors(first_of_each_key(), len(first[1]), out)
    write_index(rows, file.name, "word", out)


def _open_model(model: SpacyModel) -> EmbeddingTable:
    """spaCy's matrix is mapped where it lies, so only its index is cached, and spaCy is needed only to make that."""
    folder = model_folder(model)
    index = cached_folder(f"{_MODEL_INDEXES}/{value_digest(model.checksums)}", lambda out: _index_model(folder, out))
    return load_table(index, np.load(folder / VECTORS, mmap_mode="r"))


def _index_model(folder: Path, out: Path) -> None:
    from spacy.strings import get_string_id
    from spacy.symbols import NAMES
    from srsly import read_msgpack

    row_of_id = read_msgpack(folder / VECTOR_KEYS)
    # The names of spaCy's symbols, such as "number" and "case", are words too, but aren't among a model's strings.
    strings = [*json.loads((folder / "vocab" / "strings.json").read_bytes()), *NAMES]
    rows = {word: row for word in strings if (row := row_of_id.get(get_string_id(word))) is not None}
    write_index(rows, folder.name, "word", out)
