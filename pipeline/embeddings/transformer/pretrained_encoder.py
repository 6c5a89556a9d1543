"""Any Hugging Face model as an `Encoder`. Importing this module imports neither torch nor transformers."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from mpsim.model.training.isolation import seeded_generators, standard_settings
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest, write_files
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.pairs import Sentence

from ..encoder import Role
from ..settings import Prompts
from .hub import PROMPTS, find_model, module_files, transformer_files

if TYPE_CHECKING:
    from .model import Transformer
    from .sentence_encoder import SentenceEncoder

Files = Mapping[str, bytes]  # by their paths in the model's folder
_OWN_PROMPTS = Prompts()
# Only their model cards tell of the prefixes. E5's models for instructions need one that describes the task.
_E5_NAME = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)")
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}
_OTHER_NAMES_OF_DOCUMENT = ("passage", "corpus")


class EncoderSource(Versioned):
    """Where to find an encoder again: `encoder` is a Hugging Face name or an absolute folder, `checksum` its digest.

    `modules` is the digest of its pooling and prompts. Without one, it is opened without them, even if it has some.
    `prompts` override those of its files.
    """

    description: str
    checksum: str
    encoder: str
    modules: str | None = None
    prompts: Prompts = _OWN_PROMPTS


class PretrainedEncoder:
    """A Hugging Face model, held as its files' bytes so that its digest and pickle outlive a library's version.

    `files` make its token vectors. `modules` are those from which sentence-transformers makes one vector of them.
    `prompts` override the modules' own.
    """

    version = "64ae93147d86dfeb"  # of how it computes vectors; part of a trial's id
    saved_head: Path | None = None  # the weights' folder of a saved model, if a training goes on with its head too
    _frozen_model: "Transformer | None" = None  # these two load on first use, and are never pickled
    _frozen_pooling: "SentenceEncoder | None" = None

    def __init__(self, name: str, files: Files, modules: Files, prompts: Prompts) -> None:
        self.name, self._files, self._modules, self.prompts = name, files, modules, prompts
        self.dim, self.weight_count, self.labels = self._frozen.dim, self._frozen.weight_count, self._frozen.labels

    @property
    def source(self) -> str:
        return f"{self.name} ({self.weight_count:,} weights)"

    @cached_property
    def digest(self) -> str:
        return _digest(self._files)

    @cached_property
    def modules_digest(self) -> str | None:
        """Of the files of its pooling and prompts, if it has any. `digest` covers only what makes token vectors."""
        return _digest(self._modules) if self._modules else None

    @property
    def has_pooling(self) -> bool:
        """Whether it has a pooling or prompts of its own."""
        return bool(self._modules or self.prompts.query or self.prompts.document)

    @property
    def is_language_model(self) -> bool:
        """Whether it was published as its pretraining left it, and so has learnt nothing of similarity."""
        classes = json.loads(self._files["config.json"]).get("architectures") or ["ForPreTraining"]
        return not self._modules and any(name.endswith(("ForMaskedLM", "ForPreTraining")) for name in classes)

    @property
    def layer_count(self) -> int:
        return int(self._frozen.model.config.num_hidden_layers)

    def restricted_to(self, sentences: Iterable[Sentence]) -> Self:
        return self

    def token_vectors(self, texts: Sequence[str], device: str, threads: int) -> list[NDArray[np.float32]]:
        """Special tokens have vectors too. A text too long for the model is read in parts, and loses no token."""
        return self._frozen.token_vectors(texts, device, threads)

    def sentence_vectors(self, texts: Sequence[str], role: Role, device: str, threads: int) -> NDArray[np.float32]:
        if self.has_pooling:
            return self._frozen_with_modules.vectors(texts, role, device, threads)
        return self._frozen.mean_vectors(texts, device, threads)

    def averages_tokens(self, texts: Iterable[str]) -> bool:
        """Whether the sentence vector of each of these texts points the same way as the mean of its token vectors."""
        return not self.has_pooling or self._frozen_with_modules.averages_tokens(texts)

    def pooling_digest(self, roles: Iterable[Role]) -> str | None:
        if self.prompts == _OWN_PROMPTS:
            return self.modules_digest
        changed = self._frozen_with_modules.changed_prompts(roles)
        return value_digest([self.modules_digest, changed]) if changed else self.modules_digest

    def pools_in_parts(self, texts: Iterable[str], role: Role) -> bool:
        """Whether any of these texts is too long for its pooling to take at once."""
        return any(len(self._frozen_with_modules.parts(text, role)) > 1 for text in texts)

    def repeats_a_text(self, pairs: Iterable[tuple[str, str]]) -> bool:
        """Whether any of these pairs is read in several windows, with its shorter text whole in each."""
        return any(self._frozen.repeats_a_text(a, b) for a, b in pairs)

    def outgrows_sliding_window(self, pairs: Iterable[tuple[str, str]]) -> bool:
        """Whether some of its layers attend only to nearby tokens, and any of these pairs has tokens further apart."""
        window = self._frozen.reader.sliding_window
        return window is not None and any(self._frozen.exceeds(window, a, b) for a, b in pairs)

    def known_share(self, sentence: Sentence) -> float:
        return self._frozen.known_share(sentence.text)

    def save(self, folder: Path) -> None:
        write_files(folder, {**self._files, **self._modules})

    def load(self, *, with_head: bool = False) -> "Transformer":
        """A copy of the model, which the caller may train."""
        from .model import Transformer

        with self._loading() as folder:
            return Transformer(folder, with_head=with_head, digest=self.digest)

    def with_modules(self, transformer: "Transformer") -> "SentenceEncoder":
        """A copy from `load`, followed by the model's pooling and other modules."""
        from .sentence_encoder import SentenceEncoder

        with self._loading() as folder:
            return SentenceEncoder(folder, transformer, self.prompts)

    # Not cached_property, whose lock in Python 3.11 could deadlock with the one that loading takes.
    @property
    def _frozen(self) -> "Transformer":
        if self._frozen_model is None:
            self._frozen_model = self.load()
            self._frozen_model.model.requires_grad_(False)
        return self._frozen_model

    @property
    def _frozen_with_modules(self) -> "SentenceEncoder":
        if self._frozen_pooling is None:
            self._frozen_pooling = self.with_modules(self._frozen)
        return self._frozen_pooling

    @contextmanager
    def _loading(self) -> Iterator[Path]:
        """Its files in a temporary folder. A failure to load them becomes a UserError.

        Loading draws random weights before it reads the real ones, which must not disturb another thread's training.
        """
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            self.save(Path(scratch))
            try:
                with standard_settings(), seeded_generators(0):
                    yield Path(scratch)
            except ValueError as error:
                raise UserError(
                    f"The encoder {self.name} can't be used: {str(error).replace(scratch, self.name)}. "
                    "If it is damaged, fetch it again. If not, choose a text model that needs no code of its own."
                ) from None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_frozen")}


def open_encoder(model: str, folder: Path = Path(), *, prompts: Prompts = _OWN_PROMPTS) -> PretrainedEncoder:
    """`model` is a folder, which may be relative to `folder`, or else a name on the Hugging Face hub."""
    files, modules = _read_model(model, folder, with_modules=True)
    return PretrainedEncoder(model, files, modules, choose_prompts(prompts, model, {**files, **modules}))


def reopen_encoder(source: EncoderSource, copy: Path | None = None) -> PretrainedEncoder:
    """The encoder of `source`, with the prompts that it had, from the folder `copy` or else from where it came."""
    name = str(copy.absolute()) if copy else source.encoder
    files, modules = _read_model(name, Path(), with_modules=source.modules is not None)
    encoder = PretrainedEncoder(name, files, modules, source.prompts)
    if encoder.digest != source.checksum:
        problem = f"its digest is {encoder.digest}, not {source.checksum}"
    elif encoder.modules_digest != source.modules:
        problem = "the files of its pooling or its prompts have changed"
    else:
        return encoder
    raise UserError(f"{name} is not the encoder that was used: {problem}. Restore that version of it.")


def _read_model(model: str, folder: Path, *, with_modules: bool) -> tuple[Files, Files]:
    try:
        found = find_model(model, folder, with_modules=with_modules)
        return _read(found, transformer_files(found)), _read(found, module_files(found) if with_modules else [])
    except OSError as error:
        raise UserError(f"The encoder {model} can't be read: {error.filename}: {error.strerror}.") from None


def _read(folder: Path, files: Iterable[Path]) -> Files:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _digest(files: Files) -> str:
    return value_digest({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def choose_prompts(given: Prompts, name: str, files: Mapping[str, bytes]) -> Prompts:
    """The prompts that override those in the `files` of the model `name`: the `given` ones, or else its makers'."""
    own = {key: text for key, text in _mapping(files, PROMPTS, "prompts").items() if text}
    implied = {}
    if _is_e5(name, files):
        implied = {role: own.get(role, text) for role, text in _E5_PROMPTS.items()}
    # The library's own empty `document` prompt hides these.
    others = [own[key] for key in _OTHER_NAMES_OF_DOCUMENT if key in own]
    if others and "document" not in own:
        implied["document"] = others[0]
    return Prompts(**implied | given.model_dump(exclude_none=True))


def _is_e5(name: str, files: Mapping[str, bytes]) -> bool:
    """By the name of the model or its folder, or of the model that its config says it was made from."""
    names = (name, str(_mapping(files, "config.json").get("_name_or_path")))
    # A folder in Hugging Face's cache is models--OWNER--MODEL/snapshots/COMMIT.
    folders = (re.sub(r"(/snapshots/\w+)?/*$", "", each).rpartition("/")[2] for each in names)
    return any(_E5_NAME.search(each.lower()) for each in folders)


def _mapping(files: Mapping[str, bytes], name: str, key: str | None = None) -> dict[str, str]:
    """A JSON file's object, or the one under its `key`. Damage is left for the model's loading to explain."""
    with suppress(KeyError, TypeError, ValueError):
        content = json.loads(files[name])
        return dict(content[key] if key else content)
    return {}
