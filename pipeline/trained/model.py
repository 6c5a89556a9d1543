"""A trained model, ready to score."""

import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.target import Target
from mpsim.model.training.isolation import ProcessLock
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.core.validation import flatten, validate
from mpsim.pipeline.data.normalisation import plain_text
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.reading import Labels, PairSource, ReadOptions, Remembered, check_sentence, stream_pairs
from mpsim.pipeline.data.reading.names import are_reversed, sentence_columns
from mpsim.pipeline.data.tokeniser import Tokeniser
from mpsim.pipeline.embeddings.coverage import describe_unknown

from .classes import predictions_frame
from .evaluate import evaluate_pairs
from .search.methods import SearchMethods
from .storage.contents import ModelContents, fingerprints, write_contents
from .storage.folder import check_destination
from .storage.packed import PackedModel

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

CHUNK = 4096  # pairs that are tokenised and scored at once
_ABOUT_LABELS = {"decimal", "positive", "unlabelled", "classes", "class_names"}  # among the reader's options
_UNDECODED = re.compile("[\ud800-\udfff]")


class TrainedModel(SearchMethods):
    """A model that scores pairs of sentences. `folder` is where it was loaded from or saved, if anywhere."""

    def __init__(self, contents: ModelContents, folder: Path | None = None) -> None:
        self.folder, self._contents, self._description = folder, contents, contents.description
        self.calibrated = contents.calibrated
        self._tokenising = ProcessLock()  # spaCy's vocabulary is not safe to share between threads

    def __repr__(self) -> str:
        return f"<{self.system} model{f' from {self.folder}' if self.folder else ''}>"

    def __getstate__(self) -> tuple[PackedModel, Path | None]:
        return self._packed, self.folder

    def __setstate__(self, state: tuple[PackedModel, Path | None]) -> None:
        packed, folder = state
        contents, self._unpacked_in = packed.unpack()
        TrainedModel.__init__(self, contents, folder)

    @property
    def system(self) -> str:
        return self._description.system

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting of its system, by dotted key."""
        return flatten(self._description.settings)

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """What its training measured, by split (`dev`, `test`) and metric."""
        return self._description.history.metrics

    @property
    def baseline(self) -> dict[str, dict[str, float]]:
        """The same metrics of a trivial baseline: the share of words that the two sentences have in common."""
        return self._description.history.baseline

    @property
    def target(self) -> Target:
        return self._description.target

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of its classes, in the order of the columns of `score`. Other kinds of model have none."""
        return self.target.classes

    @property
    def confusion(self) -> dict[str, list[list[int]]]:
        """For a model of classes, the confusion matrix of each split in `metrics`: a row for each true class."""
        return self._description.history.confusion

    @property
    def threshold(self) -> float | None:
        """A binary model says yes above this probability. Other kinds have none."""
        return calibration.threshold if (calibration := self.calibrated.calibration) else None

    @property
    def positive(self) -> str | None:
        """The label that meant yes, if the training named one."""
        return self._description.positive

    @property
    def sides(self) -> tuple[str, str] | None:
        """The names of the columns of the first and the second sentence in its training, if they had any."""
        return self._description.sides

    @property
    def remembered(self) -> Remembered:
        """How its training pairs were read, for reading later ones in the same way."""
        a, b = self.sides or (None, None)
        return Remembered(a, b, self._description.label_column, self._description.group_column, self.positive)

    @explaining_memory("Scoring")
    def score(self, pairs: PairSource) -> NDArray[np.float64]:
        """For each pair of sentences, a score on the training labels' scale or the probability of a yes.

        A ranking model's score only orders the answers to one question. A model of classes gives a row of
        probabilities. `pairs` is an iterable of two strings each, a data frame or a file's path.
        """
        none = np.empty((0, *self.calibrated.kind.output_shape))
        return np.concatenate([none, *map(self.chunk_scorer(), chunks(self._rows(pairs)))])

    def classify(self, pairs: PairSource) -> "pd.DataFrame":
        """A row for each pair: the name of its likeliest class as `label`, and each class's probability as `p_NAME`.

        If `pairs` is a data frame, the result has its index.
        """
        if not self.classes:
            raise UserError(f"{self.folder or self} has no classes: it learnt {self.calibrated.kind}. Call `score`.")
        return predictions_frame(self.classes, self.score(pairs), pairs)

    def chunk_scorer(self) -> Callable[[Pairs[str]], NDArray[np.float64]]:
        """A function that scores the chunks of one input. The first with text unknown to the model gets a warning."""
        parts, has_warned = [*self._contents.tables.values(), self.calibrated.model], False

        def score(chunk: Pairs[str]) -> NDArray[np.float64]:
            nonlocal has_warned
            with self._tokenising, explaining_memory("Scoring"):
                sentences = self._tokeniser.pairs(chunk)
            unknown = None if has_warned else describe_unknown(sentences.sentences, parts)
            if unknown:
                has_warned = True
                logger.warning(
                    f"The model can't read {unknown}: most of their words are unknown to its vectors or encoder, so "
                    "their scores mean little. For text in another language, train with vectors or an encoder for it."
                )
            return self._score(sentences)

        return score

    def evaluate(
        self, pairs: PairSource, labels: Labels | None = None, groups: Labels | None = None, **reading: Any
    ) -> dict[str, float]:
        """Metrics by name, as `mpsim evaluate` gives them.

        Args:
            pairs: A file's path, a data frame, or an iterable of `(a, b)` or of `(a, b, label)`.
            labels: One for each pair, as the training had them, or the name of their column. By default, the
                training's column.
            groups: Likewise each pair's question or its id, for a ranking model.
            **reading: How to read the pairs, such as `a_column` or `positive`.
        """
        if groups is not None and not self.calibrated.kind.grouped:
            raise UserError("Only a ranking model is evaluated with `groups`. Leave them out.")
        is_file = isinstance(pairs, str | PathLike)
        if is_file and not _are_values(labels) and not _are_values(groups):
            named = {"label_column": labels, "group_column": groups}
            reading |= {option: column for option, column in named.items() if column is not None}
            labels = groups = None
        options = validate(ReadOptions, reading, "the arguments")
        if is_file and _are_values(labels):
            pairs = list(filter(None, stream_pairs(pairs, options.remembering(self.remembered))))
            options = ReadOptions(**options.model_dump(include=_ABOUT_LABELS))
        elif _are_values(labels) and len(getattr(pairs, "columns", ())) == 2 and not options.columns:
            pairs = list(self._rows(pairs))
        return evaluate_pairs(self, pairs, options, labels, groups).metrics

    def save(self, out: str | PathLike[str], *, bundle: bool = False, overwrite: bool = False) -> None:
        """Write the model as a new folder, for `mpsim.load`. With `bundle`, it holds all pretrained inputs too."""
        check_destination(folder := Path(out).expanduser(), overwrite)
        write_contents(self._contents, folder, bundle=bundle, overwrite=overwrite)
        self.folder = folder

    def count_seen(self, pairs: Pairs[str]) -> int:
        """How many of these pairs the model learnt from."""
        # A model keeps the fingerprints of plain text or, if the first release saved it, of the text as it came.
        plain = Pairs(list(map(plain_text, pairs.a)), list(map(plain_text, pairs.b)))
        return int(np.isin([fingerprints(plain), fingerprints(pairs)], self._contents.seen).any(axis=0).sum())

    def _rows(self, pairs: Any) -> Iterable[Sequence[str]]:
        """The two sentences of each row. Where there are more columns, they are found as in training."""
        if len(names := list(map(str, getattr(pairs, "columns", ())))) == 2:
            pairs = pairs.to_numpy()[:, :: -1 if self._takes_second_first(names) else 1]
        elif hasattr(pairs, "columns") or isinstance(pairs, str | PathLike | Mapping):
            pairs = filter(None, stream_pairs(pairs, ReadOptions().remembering(self.remembered)))
        return cast(Iterable[Sequence[str]], pairs)

    def _takes_second_first(self, names: Sequence[str]) -> bool:
        """Two columns go by the training's names, or else by those of a known couple."""
        if self.sides and (are_reversed(names, self.sides) or are_reversed(names[::-1], self.sides)):
            return are_reversed(names, self.sides)
        return sentence_columns(names, known_only=True) == [(1, 0)]

    @cached_property
    def _packed(self) -> PackedModel:
        """Kept, since a pool pickles the model again for each of its tasks."""
        return PackedModel.of(self._contents)

    @cached_property
    def _tokeniser(self) -> Tokeniser:
        return Tokeniser(self._contents.tagger, self._description.parse)

    def _tokenise(self, texts: Sequence[str]) -> list[Sentence]:
        with self._tokenising:
            return self._tokeniser(texts)

    def _score(self, sentences: Pairs[Sentence]) -> NDArray[np.float64]:
        try:
            return self.calibrated.score(sentences, self._contents.tables)
        except FloatingPointError as error:
            raise UserError(f"{self.folder or self}: {error}. Train it again, with a lower learning rate.") from None


def _are_values(labels: Labels | None) -> bool:
    return not isinstance(labels, str | int | None)


def chunks(pairs: Iterable[Sequence[str]]) -> Iterator[Pairs[str]]:
    checked = itertools.starmap(_checked, enumerate(pairs))
    while chunk := list(itertools.islice(checked, CHUNK)):
        yield Pairs([a for a, _ in chunk], [b for _, b in chunk])


def _checked(index: int, pair: object) -> tuple[str, str]:
    where = f"The pair at index {index}"
    match tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str | Mapping) else None:
        case (str(a), str(b)):
            check_sentence(max(a, b, key=len), where)
            if _UNDECODED.search(a + b):
                raise UserError(f"{where} holds bytes that are not text. Convert them to UTF-8.")
            return a, b
    raise UserError(f"{where} is {pair!r:.80}, not two strings. Pass pairs such as [('A cat.', 'A dog.')].")
