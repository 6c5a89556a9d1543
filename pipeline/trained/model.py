"""A trained model, ready to score."""

import itertools
import logging
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.out_of_memory import explaining_memory
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.data.normalisation import plain_text
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.reading import PairSource, check_sentence, stream_pairs, warn_of_scale
from mpsim.pipeline.data.reading.groups import check_groups, given_groups
from mpsim.pipeline.data.reading.names import are_reversed, sentence_columns
from mpsim.pipeline.data.tokeniser import Tokeniser
from mpsim.pipeline.embeddings.coverage import describe_unknown

from .classes import class_numbers, predictions_frame
from .search.methods import SearchMethods
from .storage.contents import ModelContents, fingerprints, write_contents
from .storage.folder import check_destination

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

CHUNK = 4096  # pairs that are tokenised and scored at once
_EVALUATED = "The pairs to evaluate"
_UNDECODED = re.compile("[\ud800-\udfff]")


class TrainedModel(SearchMethods):
    """A model that scores pairs of sentences. `folder` is where it was loaded from or saved, if anywhere."""

    def __init__(self, contents: ModelContents, folder: Path | None = None) -> None:
        self.folder, self._contents, self._description = folder, contents, contents.description
        self.calibrated = contents.calibrated
        self._tokenising = threading.Lock()  # spaCy's vocabulary is not safe to share between threads

    def __repr__(self) -> str:
        return f"<{self.system} model{f' from {self.folder}' if self.folder else ''}>"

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
        """The names of the columns of the first and the second sentence in its training, if their order matters."""
        return self._description.sides

    @explaining_memory("Scoring")
    def score(self, pairs: PairSource) -> NDArray[np.float64]:
        """For each pair of sentences, a score on the training labels' scale or the probability of a yes.

        A ranking model's score only orders the answers to one question. A model of classes gives a row of
        probabilities. `pairs` is an iterable of two strings each, a data frame or a file's path.
        """
        none = np.empty((0, *self.calibrated.kind.output_shape))
        return np.concatenate([none, *(scores for _, scores in self.score_in_chunks(pairs))])

    def classify(self, pairs: PairSource) -> "pd.DataFrame":
        """A row for each pair: the name of its likeliest class as `label`, and each class's probability as `p_NAME`."""
        if not self.classes:
            raise UserError(f"{self.folder or self} has no classes: it learnt {self.calibrated.kind}. Call `score`.")
        return predictions_frame(self.classes, self.score(pairs))

    def score_in_chunks(self, pairs: PairSource) -> Iterator[tuple[Pairs[str], NDArray[np.float64]]]:
        """Some pairs at a time, with their scores. The first chunk with text unknown to the model gets a warning."""
        parts, unknown = [*self._contents.tables.values(), self.calibrated.model], None
        for chunk in _chunks(self._rows(pairs)):
            with self._tokenising, explaining_memory("Scoring"):
                sentences = self._tokeniser.pairs(chunk)
            if not unknown and (unknown := describe_unknown(sentences.sentences, parts)):
                logger.warning(
                    f"The model can't read {unknown}: most of their words are unknown to its vectors or encoder, so "
                    "their scores mean little. For text in another language, train with vectors or an encoder for it."
                )
            yield chunk, self._score(sentences)

    def evaluate(self, pairs: PairSource, labels: ArrayLike, groups: ArrayLike | None = None) -> dict[str, float]:
        """Metrics by name. Labels are scores, 0 and 1, or the names of classes. Ranking takes each pair's group too."""
        kind, gold = self.calibrated.kind, self._label_numbers(labels)
        if (groups is None) == kind.grouped:
            raise UserError("A ranking model, and no other, is evaluated with `groups`: the question of each pair.")
        names = None if groups is None else given_groups(groups)
        scores = self.score(pairs)
        if gold.shape != (len(scores),) or not gold.size:
            raise UserError(
                f"Expected some pairs and a label for each, not {len(scores)} pairs and {gold.size} labels."
            )
        if names is not None:
            if len(names) != len(scores):
                raise UserError(f"Expected a group for each of the {len(scores)} pairs, and got {len(names)}.")
            check_groups(names, gold, _EVALUATED)
        warn_of_scale(gold, _EVALUATED, self.target, str(self.folder or "the model"))
        return kind.evaluate(scores, gold, self.threshold or 0.0, names)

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
            pairs = stream_pairs(pairs, sides=self.sides)
        return cast(Iterable[Sequence[str]], pairs)

    def _takes_second_first(self, names: Sequence[str]) -> bool:
        """Where the order matters, two columns go by the training's names, or else by those of a known couple."""
        if self.sides and (are_reversed(names, self.sides) or are_reversed(names[::-1], self.sides)):
            return are_reversed(names, self.sides)
        return self.calibrated.kind.ordered and sentence_columns(names, known_only=True) == [(1, 0)]

    def _label_numbers(self, labels: ArrayLike) -> NDArray[np.float64]:
        if self.classes:
            return class_numbers(self.classes, np.ravel(np.asarray(labels, object)))
        try:
            gold = np.asarray(labels, np.float64)
        except ValueError as error:
            raise UserError(f"Labels must be numbers, with 1 for yes and 0 for no: {error}.") from None
        if (kind := self.calibrated.kind).label_names and not kind.admits(gold).all():
            raise UserError(f"Each label must be {kind.allowed_labels}.")
        if not np.isfinite(gold).all():
            raise UserError("Each label must be a finite number.")
        return gold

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


def _chunks(pairs: Iterable[Sequence[str]]) -> Iterator[Pairs[str]]:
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
