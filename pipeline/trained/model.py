"""A trained model, ready to score and evaluate pairs."""

import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence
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
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.reading import (
    Labels,
    PairSource,
    Reading,
    ReadOptions,
    Remembered,
    check_labels,
    options_for,
    read_pairs,
    stream_pairs,
)
from mpsim.pipeline.data.reading.clues import are_reversed, sentence_columns
from mpsim.pipeline.data.reading.texts import checked_text
from mpsim.pipeline.data.tokeniser import Tokeniser
from mpsim.pipeline.embeddings.coverage import describe_unknown

from .search.methods import SearchMethods
from .storage.contents import ModelContents, PackedModel, write_contents
from .storage.folder import check_destination

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

CHUNK = 4096  # pairs that are tokenised and scored at once
LABEL = "label"


class TrainedModel(SearchMethods):
    """A model that scores pairs of sentences, as `mpsim.train` and `mpsim.load` return it.

    Attributes:
        folder: Where it was loaded from or last saved, or None.
    """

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
        """The name of its system."""
        return self._description.system

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting of its system, by dotted key."""
        return flatten(self._description.settings)

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """The metrics that its training measured, by split (`dev`, `test`) and metric."""
        return self._description.history.metrics

    @property
    def baseline(self) -> dict[str, dict[str, float]]:
        """The same metrics of a baseline: the encoder that `train` fine-tuned, as it came; or else word overlap."""
        return self._description.history.baseline

    @property
    def target(self) -> Target:
        """What it predicts: the `kind` of task, with a scale from `low` to `high` or with `classes`."""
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
        """The probability above which a binary model says yes. Other kinds have None."""
        calibration = self.calibrated.calibration
        return calibration.threshold if calibration else None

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

    def score(self, pairs: PairSource) -> NDArray[np.float64]:
        """Score pairs of sentences.

        Args:
            pairs: An iterable of two strings each, a data frame, or a file's path. In a table with more columns, the
                sentences are found as in the training.

        Returns:
            For each pair, a score on the training labels' scale, the probability of a yes, or a row of the `classes`'
            probabilities. A ranking model's score only orders the answers to one question. That of a model of
            retrieval is a cosine.
        """
        return Scorer(self)(self._rows(pairs))

    def classify(self, pairs: PairSource) -> "pd.DataFrame":
        """Give each pair's likeliest class, for a model of classes.

        Args:
            pairs: The pairs, in any form that `score` takes.

        Returns:
            A row for each pair, with the class's name as `label` and each class's probability as `p_NAME`. If `pairs`
            is a data frame, the result has its index.
        """
        import pandas as pd

        if not self.classes:
            raise UserError(f"{self.folder or self} has no classes: it learnt {self.calibrated.kind}. Call `score`.")
        probabilities = self.score(pairs)
        frame = pd.DataFrame(probabilities, columns=probability_columns(self.classes))
        frame.insert(0, LABEL, pd.Series(likeliest(self.classes, probabilities), dtype=str))
        if isinstance(pairs, pd.DataFrame | pd.Series) and len(pairs) == len(frame):
            frame.index = pairs.index
        return frame

    def evaluate(
        self, pairs: PairSource, labels: Labels | None = None, groups: Labels | None = None, **reading: Any
    ) -> dict[str, float]:
        """Measure the model on labelled pairs, as `mpsim evaluate` does.

        Args:
            pairs: A file's path, a data frame, or an iterable of `(a, b)` or of `(a, b, label)`.
            labels: One for each pair, as the training had them, or the name of their column. By default, the
                training's column.
            groups: Likewise each pair's question or its id, for a ranking model.
            **reading: How to read the pairs: the same keywords as in `mpsim.train`, such as `a_column` or `positive`.

        Returns:
            The metrics by name.
        """
        if groups is not None and not self.calibrated.kind.grouped:
            raise UserError("Only a ranking model is evaluated with `groups`. Leave them out.")
        metrics, _ = evaluate_pairs(self, pairs, validate(ReadOptions, reading, "the arguments"), labels, groups)
        return metrics

    def save(self, out: str | PathLike[str], *, bundle: bool = False, overwrite: bool = False) -> None:
        """Save the model, for `mpsim.load`.

        Args:
            out: A new folder.
            bundle: Copy all pretrained inputs into it too, so that it works offline anywhere.
            overwrite: Replace the saved model at `out`.
        """
        folder = Path(out).expanduser()
        check_destination(folder, overwrite)
        write_contents(self._contents, folder, bundle=bundle, overwrite=overwrite)
        self.folder = folder

    def _rows(self, pairs: Any) -> Iterable[Sequence[str]]:
        """The two sentences of each row. Where there are more columns, they are found as in training."""
        names = [str(name) for name in getattr(pairs, "columns", ())]
        if len(names) == 2:
            pairs = pairs.to_numpy()[:, [1, 0] if self._takes_second_first(names) else [0, 1]]
        elif hasattr(pairs, "columns") or isinstance(pairs, str | PathLike | Mapping):
            pairs = filter(None, stream_pairs(pairs, ReadOptions().remembering(self.remembered)))
        return cast(Iterable[Sequence[str]], pairs)

    def _takes_second_first(self, names: Sequence[str]) -> bool:
        """Whether two columns are in reverse order, by the training's names or else by well-known ones."""
        if self.sides and (are_reversed(names, self.sides) or are_reversed(names[::-1], self.sides)):
            return are_reversed(names, self.sides)
        return sentence_columns(names, known_only=True) == [(1, 0)]

    @cached_property
    def _packed(self) -> PackedModel:
        """The model as it is pickled. It is cached, since a pool pickles it for each task."""
        return PackedModel.of(self._contents)

    @cached_property
    def _tokeniser(self) -> Tokeniser:
        return Tokeniser(self._contents.tagger, self._description.parse)

    def _tokenise(self, texts: Sequence[str]) -> list[Sentence]:
        if self._contents.is_one_encoder:  # spaCy takes seconds to start, and imports torch
            return list(map(Sentence.whole, texts))
        with self._tokenising:
            return self._tokeniser(texts)


class Scorer:
    """Scores the pairs of one input, which may come in several calls. It warns once of text that it can't read."""

    def __init__(self, model: TrainedModel) -> None:
        self._model = model
        self._has_warned = False

    @explaining_memory("Scoring")
    def __call__(self, pairs: Iterable[Sequence[str]]) -> NDArray[np.float64]:
        scores = [np.empty((0, *self._model.calibrated.kind.output_shape))]
        checked = itertools.starmap(_checked, enumerate(pairs))
        while chunk := list(itertools.islice(checked, CHUNK)):
            scores.append(self._score_chunk(chunk))
        return np.concatenate(scores)

    def _score_chunk(self, chunk: list[tuple[str, str]]) -> NDArray[np.float64]:
        model, tables = self._model, self._model._contents.tables
        sentences = model._tokenise([a for a, _ in chunk] + [b for _, b in chunk])
        unknown = None if self._has_warned else describe_unknown(sentences, [*tables.values(), model.calibrated.model])
        if unknown:
            self._has_warned = True
            logger.warning(
                f"The model can't read {unknown}: most of their words are unknown to its vectors or encoder, so "
                "their scores mean little. For text in another language, train with vectors or an encoder for it."
            )
        try:
            return model.calibrated.score(Pairs(sentences[: len(chunk)], sentences[len(chunk) :]), tables)
        except FloatingPointError as error:
            raise UserError(f"{model.folder or model}: {error}. Train it again, with a lower learning rate.") from None


def _checked(index: int, pair: object) -> tuple[str, str]:
    where = f"The pair at index {index}"
    match tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str | Mapping) else None:
        case (str(a), str(b)):
            return checked_text(a, where), checked_text(b, where)
    raise UserError(f"{where} is {pair!r:.80}, not two strings. Pass pairs such as [('A cat.', 'A dog.')].")


def evaluate_pairs(
    model: TrainedModel,
    source: PairSource,
    options: ReadOptions,
    labels: Labels | None = None,
    groups: Labels | None = None,
) -> tuple[dict[str, float], list[list[int]] | None]:
    """Read labelled pairs, and return the model's metrics on them and, if it has classes, its confusion matrix."""
    reading = read_for([model], source, options, need_labels=True, labels=labels, groups=groups)
    pairs = reading.pairs
    scores = judged(model, pairs)
    called = f"the pairs in {reading.log.name}" if isinstance(source, str | PathLike) else "these pairs"
    for finding in model.calibrated.diagnose(scores, pairs, called):
        logger.warning(finding)
    return model.calibrated.measure(scores, pairs), model.calibrated.confusion(scores, pairs)


def judged(model: TrainedModel, pairs: Pairs[str]) -> NDArray[np.float64]:
    """What the model's metrics on these pairs come from: their scores or, in retrieval, their ranks."""
    if model.target.kind != "retrieval":
        return model.score(zip(pairs.a, pairs.b, strict=True))
    tokenised = Pairs(model._tokenise(pairs.a), model._tokenise(pairs.b), pairs.labels, pairs.groups)
    return model.calibrated.judged(tokenised, model._contents.tables)


def read_for(
    models: Sequence[TrainedModel],
    source: PairSource,
    options: ReadOptions,
    *,
    need_labels: bool,
    labels: Labels | None = None,
    groups: Labels | None = None,
) -> Reading:
    """Read pairs to judge these models on. Classes are numbered as the first model's are.

    Unless `options` say otherwise, the columns and the label that means yes are those of the models' training.
    """
    options = options_for(models[0].target, options)
    memories = [model.remembered for model in models]
    if options.positive is None and len({memory.positive for memory in memories}) > 1:
        raise UserError("These models were trained with different --positive labels. Name this file's with it.")
    options, retrieves = options.remembering(*memories), models[0].target.kind == "retrieval"
    reading = read_pairs(source, options, labels, need_labels=need_labels, groups=groups, may_all_match=retrieves)
    logger.info(reading.log.summary)
    if reading.pairs.labels is None and not retrieves:
        return reading
    matched = [check_labels(reading, model.target, str(model.folder or "the model")) for model in models]
    pairs = matched[0].pairs
    for model in models:
        seen = model._contents.count_seen(pairs)
        if seen:
            name = model.folder or "the model"
            logger.warning(f"{name} learnt from {seen:,} of these {len(pairs):,} pairs, which flatters its scores.")
    return matched[0]


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def likeliest(classes: Sequence[str], probabilities: NDArray[np.float64]) -> list[str]:
    return [classes[number] for number in probabilities.argmax(axis=1)]
