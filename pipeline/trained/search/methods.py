"""What a trained model offers for lists of texts: `encode`, `index`, `rank`, `search` and `duplicates`."""

import logging
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.core.validation import validate, whole_number
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.reading import ReadOptions
from mpsim.pipeline.data.reading.clues import class_key
from mpsim.pipeline.data.reading.texts import TextSource, checked_text, checked_texts, is_list, read_texts

from ..storage.contents import ModelContents
from .finding import Finder
from .index import REMEDY, TextIndex, is_index, load_index
from .matcher import Matcher
from .pairing import Numbers, Scores, Vectors

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_USUAL_PAIRS = 100  # that `duplicates` returns if nothing says which pairs are duplicates


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        with explaining_memory("The search"):
            yield
    except FloatingPointError as error:
        raise UserError(f"Can't search: {error}. Train it again, with a lower learning rate.") from None


class SearchMethods(ABC):
    """The methods of a trained model that take a list of texts."""

    _contents: ModelContents

    @abstractmethod
    def _tokenise(self, texts: Sequence[str]) -> list[Sentence]: ...

    @explaining_memory("Encoding")
    def encode(self, texts: TextSource | TextIndex, *, queries: bool = False, **reading: Any) -> Vectors:
        """Give each text a short vector of unit length, as an array of [texts, dim].

        Args:
            texts: The texts, in any form that `index` takes. In a list, even a blank one gets a row.
            queries: Apply the encoder's prompt for queries, if it has one.
            **reading: How to read a table, as for `index`.
        """
        is_plain_list = is_list(texts) and not isinstance(texts, TextIndex) and not reading
        listed = checked_texts(texts) if is_plain_list else self._finder(texts, reading).entries.texts
        return Matcher(self._contents, self._tokenise).vectors(listed, queries=queries).directions

    @explaining_memory("Encoding")
    def index(self, texts: TextSource | TextIndex, **reading: Any) -> TextIndex:
        """Encode texts once, to search them many times. `index.save(file)` keeps the result on disk.

        Args:
            texts: An iterable of strings, the path of a file with one text a line, a table (a file or a data frame),
                an index, or the path of a saved one. Blank texts are skipped.
            **reading: How to read a table: the texts' `column`, and options such as `delimiter` or `sheet`.
        """
        finder = self._finder(texts, reading)
        return TextIndex(finder.entries, finder.encoded, self._contents.description.history.trial_id)

    @_explaining_failures()
    def rank(
        self, query: str, texts: TextSource | TextIndex, *, by: str | None = None, **reading: Any
    ) -> "pd.DataFrame":
        """Order every text, repeats too, by its exact score with a query.

        Args:
            query: The first sentence of each pair.
            texts: The texts, in any form that `index` takes.
            by: For a model of classes, the class whose probability is the score.
            **reading: How to read a table, as for `index`.

        Returns:
            The columns `text`, `score` and `position` (the index in a list, or the line in a file), best first.
        """
        query = _checked_query(query, "The query")
        finder = self._finder(texts, reading, self._class_named(by))
        count = len(finder.entries)
        [(numbers, scores)] = finder.best_texts([query], max(count, 1), count)
        ranks = np.argsort(numbers)[finder.entries.numbers]
        order = np.argsort(ranks, kind="stable")
        text, position = finder.entries_at(order)
        return _frame(text=text, score=scores[ranks[order]], position=position)

    @_explaining_failures()
    def search(
        self,
        queries: str | Iterable[str],
        texts: TextSource | TextIndex,
        top: int = 10,
        *,
        candidates: int | None = None,
        exact: bool = False,
        by: str | None = None,
        **reading: Any,
    ) -> "pd.DataFrame":
        """Find the texts that score highest with each query.

        >>> model.search("A cat sleeps.", model.index("texts.txt"), top=3)

        Args:
            queries: One query or several. Each is the first sentence of its pairs.
            texts: The texts, in any form that `index` takes.
            top: How many distinct texts to give for each query.
            candidates: How many texts the model scores for each query, and never fewer than `top`. By default it goes
                on until the later half of those that it has scored holds none of the best.
            exact: Score every text.
            by: For a model of classes, the class whose probability is the score.
            **reading: How to read a table, as for `index`.

        Returns:
            The columns `query`, `text`, `score` and `position` (the index in a list, or the line in a file).
        """
        top, candidates = whole_number(top, "top", 1), _candidates(candidates, exact)
        asked = _checked_queries(queries)
        finder = self._finder(texts, reading, self._class_named(by))
        found = finder.best_texts(asked, top, len(finder.entries) if exact else candidates and max(candidates, top))
        numbers = np.concatenate([np.empty(0, np.int64), *(numbers for numbers, _ in found)])
        scores = np.concatenate([np.empty(0), *(scores for _, scores in found)])
        text, position = finder.entries_at(finder.entries.first_entries[numbers])
        query = [query for query, (best, _) in zip(asked, found, strict=True) for _ in best]
        return _frame(query=query, text=text, score=scores, position=position)

    @_explaining_failures()
    def duplicates(
        self,
        texts: TextSource | TextIndex,
        top: int | None = None,
        *,
        above: float | None = None,
        candidates: int | None = None,
        exact: bool = False,
        by: str | None = None,
        **reading: Any,
    ) -> "pd.DataFrame":
        """Find the duplicates among texts: first the exact repeats, whatever they score, and then the best pairs.

        Without `top` and `above`, a binary model gives the pairs above its threshold, a model of classes those whose
        likeliest class is `by`, and any other the best 100, or all the repeats if they are more.

        Args:
            texts: The texts, in any form that `index` takes.
            top: Give the best so many pairs, even if the model would not call them duplicates.
            above: Give the pairs with a higher score, up to `top` or a million.
            candidates: The model scores this many pairs for each text: those whose vectors are closest in the whole
                list. By default it begins with about 8, and doubles them while that brings results.
            exact: Score every pair.
            by: For a model of classes, the class whose probability is the score.
            **reading: How to read a table, as for `index`.

        Returns:
            The columns `a`, `b`, `score`, `a_position` and `b_position`. `a` is the earlier text, and a pair is scored
            in that order alone. A repeat is paired with its first occurrence.
        """
        top, candidates = None if top is None else whole_number(top, "top", 1), _candidates(candidates, exact)
        if above is not None:
            self._check_above(above)
        finder = self._finder(texts, reading, self._class_named(by))
        count, calibration = len(finder.entries.distinct), self._contents.calibrated.calibration
        model_decides = top is None and above is None
        if model_decides and calibration:
            above = calibration.threshold
        elif model_decides and by is None:
            top = max(_USUAL_PAIRS, len(finder.entries) - count)
        floor, if_likeliest = -math.inf if above is None else above, model_decides and by is not None
        pairs, scores = finder.duplicates(top, floor, count if exact else candidates, if_likeliest=if_likeliest)
        (a, a_position), (b, b_position) = map(finder.entries_at, pairs.T)
        return _frame(a=a, b=b, score=scores, a_position=a_position, b_position=b_position)

    def _check_above(self, above: float) -> None:
        """A threshold that suits a cosine, such as 0.9, would pass every pair of a model that scores from 1 to 5."""
        if not (isinstance(above, Real) and math.isfinite(above)):
            raise UserError(f"above must be a score, not {above!r}.")
        kind = self._contents.calibrated.kind
        low, high = (0, 1) if kind.label_names else (kind.low, kind.high)
        if not (kind.grouped or low <= above < high):
            passing = "every" if above < low else "no"
            logger.warning(f"The model's scores run from {low:g} to {high:g}, so {passing} pair is above {above:g}.")

    def _class_named(self, by: str | None) -> int | None:
        """The number of the class to rank by, which a model of classes needs and no other takes."""
        classes = self._contents.description.target.classes
        if not classes:
            if by is not None:
                raise UserError("The model gives one score a pair, and has no classes to rank by. Leave out --by.")
            return None
        for number, name in enumerate(classes):
            if by is not None and class_key(name) == class_key(str(by)):
                return number
        problem = "gives a probability for each class" if by is None else f"has no class {by!r}"
        raise UserError(
            f"The model {problem}. Name the class to rank by, with --by or, in Python, by=: "
            f"one of {', '.join(map(repr, classes))}."
        )

    def _finder(self, texts: TextSource | TextIndex, reading: Mapping[str, Any], by: int | None = None) -> Finder:
        matcher, model = Matcher(self._contents, self._tokenise, by), self._contents.description.history.trial_id
        column = reading.get("column")
        options = validate(ReadOptions, {key: reading[key] for key in reading if key != "column"}, "the arguments")
        if isinstance(texts, TextIndex):
            if texts.model != model:
                raise UserError(f"Another model encoded these texts. {REMEDY}")
            return Finder(matcher, texts.entries, texts.encoded)
        if isinstance(texts, str | os.PathLike):
            texts = os.path.expanduser(texts)  # noqa: PTH111  (Path.expanduser raises on a text such as "~5 km")
            if is_index(Path(texts)):
                return Finder(matcher, *load_index(Path(texts), model, matcher))
        return Finder(matcher, read_texts(texts, None if column is None else str(column), options))


def _checked_queries(queries: str | Iterable[str]) -> list[str]:
    if isinstance(queries, str):
        return [_checked_query(queries, "The query")]
    if not is_list(queries):
        raise UserError("Queries are a string or a list of strings. Of a table, pass one column.")
    listed = checked_texts(queries, "query")
    return [_checked_query(query, f"The query at index {index}") for index, query in enumerate(listed)]


def _checked_query(query: object, where: str) -> str:
    text = checked_text(query, where)
    if not text.strip():
        raise UserError(f"{where} is blank. Give some words to search for.")
    return text


def _candidates(candidates: int | None, exact: bool) -> int | None:
    if exact and candidates is not None:
        raise UserError("An exact search takes everything as a candidate. Leave out --candidates or --exact.")
    return None if candidates is None else whole_number(candidates, "candidates", 1)


def _frame(**columns: list[str] | Numbers | Scores) -> "pd.DataFrame":
    import pandas as pd

    typed = {name: pd.array(each, "str") if isinstance(each, list) else each for name, each in columns.items()}
    return pd.DataFrame(typed)
