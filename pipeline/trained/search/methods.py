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
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.core.validation import validate, whole_number
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.reading import ReadOptions
from mpsim.pipeline.data.reading.clues import class_key
from mpsim.pipeline.data.reading.texts import Texts, TextSource, checked_text, checked_texts, is_list, read_texts

from ..storage.contents import ModelContents
from .finding import Finder
from .index import REMEDY, TextIndex, is_index, load_index
from .matcher import Matcher
from .pairing import Numbers, Scores, Vectors

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_USUAL_PAIRS = 100  # that `duplicates` returns if nothing says which pairs are duplicates
_DUPLICATE_SHARE = 0.8  # of a scale: on that of STS, 4 of 5 is "mostly equivalent"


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
            **reading: How to read a table: the texts' `column`, an `id_column`, and options such as `delimiter` or
                `sheet`. With ids, each result has an `id` beside its `position`.
        """
        finder = self._finder(texts, reading)
        return TextIndex(finder.entries, finder.encoded, self._contents.description.identity)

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
        text, places = finder.entries_at(order)
        return _frame(text=text, score=scores[ranks[order]], **places)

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
        text, places = finder.entries_at(finder.entries.first_entries[numbers])
        query = [query for query, (best, _) in zip(asked, found, strict=True) for _ in best]
        return _frame(query=query, text=text, score=scores, **places)

    @_explaining_failures()
    def duplicates(
        self,
        texts: TextSource | TextIndex,
        top: int | None = None,
        *,
        clusters: bool = False,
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
            clusters: Give each row its cluster, in place of the pairs. Two clusters join if most of the pairs between
                them are duplicates. If the model has no threshold, `above` is by default four fifths of its scale.
            above: Give the pairs with a higher score, up to `top` or a million.
            candidates: The model scores this many pairs for each text: those whose vectors are closest in the whole
                list. By default it begins with about 8, and doubles them while that brings results.
            exact: Score every pair.
            by: For a model of classes, the class whose probability is the score.
            **reading: How to read a table, as for `index`.

        Returns:
            The columns `a`, `b`, `score`, `a_position` and `b_position`. `a` is the earlier text, and a pair is scored
            in that order alone. A repeat is paired with its first occurrence.

            With `clusters`, every row in its order, with the columns `id` (or else its position), `text` and `cluster`.
            Clusters count from 1, and a blank text is alone in its own. A data frame's index is kept.
        """
        top, candidates = None if top is None else whole_number(top, "top", 1), _candidates(candidates, exact)
        if above is not None:
            self._check_above(above)
        if clusters and top is not None:
            raise UserError("Every text gets a cluster, so there is no top. For fewer duplicates, raise --above.")
        finder = self._finder(texts, reading, self._class_named(by))
        count, calibration = len(finder.entries.distinct), self._contents.calibrated.calibration
        model_decides = top is None and above is None
        if model_decides and calibration:
            above = calibration.threshold
        elif model_decides and by is None and clusters:
            above = self._usual_above()
        elif model_decides and by is None:
            top = max(_USUAL_PAIRS, len(finder.entries) - count)
        floor, if_likeliest = -math.inf if above is None else above, model_decides and by is not None
        candidates = count if exact else candidates
        if clusters:
            return _cluster_frame(finder.entries, finder.clusters(floor, candidates, if_likeliest=if_likeliest), texts)
        pairs, scores = finder.duplicates(top, floor, candidates, if_likeliest=if_likeliest)
        (a, a_places), (b, b_places) = map(finder.entries_at, pairs.T, ("a_", "b_"))
        return _frame(a=a, b=b, score=scores, **a_places, **b_places)

    def _usual_above(self) -> float:
        """The score of a duplicate, for a model that has learnt no threshold."""
        target = self._contents.description.target
        if target.kind == "ranking":
            raise UserError("A ranking model's scores lie on no scale. Say with --above which ones mean a duplicate.")
        above = target.low + _DUPLICATE_SHARE * (target.high - target.low)
        logger.info(f"Pairs that score above {above:g} count as duplicates. --above changes that.")
        return above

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
        matcher, model = Matcher(self._contents, self._tokenise, by), self._contents.description.identity
        given = {key: value for key, value in reading.items() if value is not None}
        column, id_column = (str(given.pop(key)) if key in given else None for key in ("column", "id_column"))
        options = validate(ReadOptions, given, "the arguments")
        if isinstance(texts, str | os.PathLike):
            texts = os.path.expanduser(texts)  # noqa: PTH111  (Path.expanduser raises on a text such as "~5 km")
        if isinstance(texts, TextIndex):
            if texts.model != model:
                raise UserError(f"Another model encoded these texts. {REMEDY}")
            finder = Finder(matcher, texts.entries, texts.encoded)
        elif isinstance(texts, str) and is_index(Path(texts)):
            finder = Finder(matcher, *load_index(Path(texts), model, matcher))
        else:
            finder = Finder(matcher, read_texts(texts, column, options, id_column))
        if id_column and finder.entries.ids is None:
            raise UserError("This index has no ids. Make it again, with --id-column.")
        return finder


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


def _cluster_frame(entries: Texts, firsts: Numbers, source: object) -> "pd.DataFrame":
    """A row for each entry and each blank. `firsts` has the first distinct text of each one's cluster."""
    import pandas as pd

    positions, texts = [*entries.positions, *entries.blanks], [*entries.texts, *[""] * len(entries.blanks)]
    keys, order = np.append(firsts[entries.numbers], -1 - np.arange(len(entries.blanks))), np.argsort(positions)
    ids = np.array(positions, np.int64) if entries.ids is None else [entries.ids[each] for each in positions]
    frame = _frame(id=ids, text=texts).take(order).reset_index(drop=True)
    frame["cluster"] = pd.factorize(keys[order])[0] + 1
    if isinstance(source, pd.DataFrame | pd.Series) and len(source) == len(frame):
        frame.index = source.index
    repeats = int(frame["cluster"].duplicated().sum())
    logger.info(f"Found {counted(repeats, 'duplicate')} of earlier rows among {len(frame):,}.")
    return frame


def _frame(**columns: list[str] | Numbers | Scores) -> "pd.DataFrame":
    import pandas as pd

    typed = {name: pd.array(each, "str") if isinstance(each, list) else each for name, each in columns.items()}
    return pd.DataFrame(typed)
