"""What a trained model offers for lists of texts: `encode`, `index`, `rank`, `search` and `duplicates`."""

import logging
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.reading import ReadOptions
from mpsim.pipeline.data.reading.spelling import class_key
from mpsim.pipeline.data.reading.texts import Texts, TextSource, checked_text, checked_texts, is_list, read_texts

from ..storage.contents import ModelContents
from . import pairing as shortlist
from .finding import Budget, Found, Wanted, best_of_all, best_pairs, best_texts, usual_budget
from .index import REMEDY, TextIndex, is_index, load_index
from .matcher import Matcher
from .pairing import Numbers, Scores, Vectors

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

USUAL_PAIRS = 100  # that `duplicates` returns if nothing says which pairs are duplicates
MOST_PAIRS = 1_000_000  # that `duplicates` returns unless `top` asks for more


class SearchMethods(ABC):
    """The methods of a trained model that take a list of texts.

    In each, `texts` is an iterable of strings, the path of a file with one text a line, a table (a file or a data
    frame) whose `column=` holds them, a `TextIndex`, or the path of a saved one. Further keywords say how to read a
    table, as in `train`. Blank texts are skipped. A `position` is a text's index in a list, or its line in a file.
    """

    _contents: ModelContents

    @abstractmethod
    def _tokenise(self, texts: Sequence[str]) -> list[Sentence]: ...

    @explaining_memory("Encoding")
    def encode(self, texts: TextSource | TextIndex, *, queries: bool = False, **reading: Any) -> Vectors:
        """A short vector of unit length for each text, [texts, dim]. In a list, a blank text gets one too.

        With `queries`, an encoder applies its prompt for queries, if it has one.
        """
        if isinstance(texts, TextIndex) or not is_list(texts) or reading:
            listed = _entries(self._read(texts, reading)).texts
        else:
            listed = checked_texts(texts)
        return Matcher(self._contents, self._tokenise).vectors(listed, queries=queries).directions

    @explaining_memory("Encoding")
    def index(self, texts: TextSource | TextIndex, **reading: Any) -> TextIndex:
        """Encode texts once, to search them many times. `index.save(file)` keeps the result on disk."""
        return self._encoded(self._read(texts, reading))

    def rank(
        self, query: str, texts: TextSource | TextIndex, *, by: str | None = None, **reading: Any
    ) -> "pd.DataFrame":
        """Every text, repeats too, by its score with the query: a frame of `text`, `score` and `position`, best first.

        The query is the first sentence of each pair. A model of classes needs `by`, the class whose probability counts.
        """
        matcher, queries = self._matcher(by), [_query(query, "The query")]
        entries = _entries(read := self._read(texts, reading))
        [(numbers, scores)] = self._best(matcher, queries, read, max(len(entries), 1), len(entries))
        ranks = np.argsort(numbers)[entries.numbers]
        order = np.argsort(ranks, kind="stable")
        return _frame(text=_texts(entries, order), score=scores[ranks[order]], position=_positions(entries, order))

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
        """For each query, its `top` distinct texts: a frame of `query`, `text`, `score` and `position`, best first.

        >>> model.search("A cat sleeps.", model.index("texts.txt"), top=3)

        Args:
            queries: One query or several. Each is the first sentence of its pairs.
            candidates: How many texts the model scores for each query, and never fewer than `top`. By default it goes
                on until the later half of those that it has scored holds none of the best.
            exact: Score every text.
            by: For a model of classes, the class whose probability is the score.
        """
        matcher, top = self._matcher(by), _count(top, "top")
        candidates = _candidates(candidates, exact)
        asked = _queries(queries)
        entries = _entries(read := self._read(texts, reading))
        found = self._best(matcher, asked, read, top, len(entries) if exact else candidates and max(candidates, top))
        chosen = entries.first_entries[np.concatenate([np.empty(0, np.int64), *(numbers for numbers, _ in found)])]
        return _frame(
            query=[query for query, (numbers, _) in zip(asked, found, strict=True) for _ in numbers],
            text=_texts(entries, chosen),
            score=np.concatenate([np.empty(0), *(scores for _, scores in found)]),
            position=_positions(entries, chosen),
        )

    @explaining_memory("The search")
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
        """The duplicates among texts: a frame of `a`, `b`, `score`, `a_position` and `b_position`.

        Exact repeats come first, whatever they score, each paired with its first occurrence. The other pairs follow,
        best first. `a` is the earlier text, and a pair is scored in that order alone.

        Without `top` and `above`, a binary model gives the pairs above its threshold, a model of classes those whose
        likeliest class is `by`, and any other the best 100, or all the repeats if they are more.

        Args:
            top: Give the best so many pairs, even if the model would not call them duplicates.
            above: Give the pairs with a higher score, up to `top` or a million.
            candidates: The model scores this many pairs for each text: those whose vectors are closest in the whole
                list. By default it begins with about 8, and doubles them while that brings results.
            exact: Score every pair.
            by: For a model of classes, the class whose probability is the score.
        """
        matcher, candidates = self._matcher(by), _candidates(candidates, exact)
        if above is not None and not (isinstance(above, Real) and math.isfinite(above)):
            raise UserError(f"above must be a score, not {above!r}.")
        if above is not None:
            self._check_scale(above)
        top = None if top is None else _count(top, "top")
        index = self._encoded(self._read(texts, reading))
        count = len(index.entries.distinct)
        wanted = self._wanted(top, above, repeats=len(index) - count)
        if exact or candidates:
            pair_count = count * (candidates or count)
            budget = Budget(least=pair_count, most=pair_count)
        else:
            budget = usual_budget(matcher, count, None if wanted.top == MOST_PAIRS else wanted.top)
        pairs, scores = best_pairs(matcher, index, wanted, budget)
        if top is None and len(pairs) == MOST_PAIRS:
            logger.warning(f"These are only the best {MOST_PAIRS:,} pairs. Raise --above or, for more of them, --top.")
        (a, b), entries = pairs.T, index.entries
        return _frame(
            a=_texts(entries, a),
            b=_texts(entries, b),
            score=scores,
            a_position=_positions(entries, a),
            b_position=_positions(entries, b),
        )

    @explaining_memory("The search")
    def _best(
        self, matcher: Matcher, queries: list[str], read: Texts | TextIndex, top: int, candidates: int | None
    ) -> list[Found]:
        """Where every text is a candidate, a model that reads pairs needs no vectors."""
        texts = _entries(read).distinct
        if matcher.scores_by_vectors or (candidates or shortlist.FEWEST) < len(texts):
            return best_texts(matcher, queries, self._encoded(read), top, candidates)
        matcher.warn_of_unknown([*queries, *texts])
        return best_of_all(matcher.text_scorer(queries, texts), len(queries), len(texts), top)

    def _wanted(self, top: int | None, above: float | None, repeats: int) -> Wanted:
        """Unless the user says which pairs are duplicates, the model does, if it can."""
        calibration = self._contents.calibrated.calibration
        if top is not None or above is not None:
            return Wanted(top or MOST_PAIRS, -math.inf if above is None else above)
        if calibration:
            return Wanted(MOST_PAIRS, calibration.threshold)
        if self._contents.description.target.classes:
            return Wanted(MOST_PAIRS, if_likeliest=True)
        return Wanted(max(USUAL_PAIRS, repeats))

    def _check_scale(self, above: float) -> None:
        """A threshold that suits a cosine, such as 0.9, would pass every pair of a model that scores from 1 to 5."""
        kind = self._contents.calibrated.kind
        low, high = (0, 1) if kind.label_names else (kind.low, kind.high)
        if not (kind.grouped or low <= above < high):
            passing = "every" if above < low else "no"
            logger.warning(f"The model's scores run from {low:g} to {high:g}, so {passing} pair is above {above:g}.")

    def _matcher(self, by: str | None) -> Matcher:
        classes = self._contents.description.target.classes
        if by is not None:
            by = next((name for name in classes if class_key(name) == class_key(str(by))), by)
        if classes and by not in classes:
            problem = "gives a probability for each class" if by is None else f"has no class {by!r}"
            raise UserError(
                f"The model {problem}. Name the class to rank by, with --by or, in Python, by=: "
                f"one of {', '.join(map(repr, classes))}."
            )
        if by is not None and not classes:
            raise UserError("The model gives one score a pair, and has no classes to rank by. Leave out --by.")
        return Matcher(self._contents, self._tokenise, by)

    @property
    def _trial_id(self) -> str:
        return self._contents.description.history.trial_id

    def _read(self, texts: TextSource | TextIndex, reading: Mapping[str, Any]) -> Texts | TextIndex:
        options = dict(reading)
        column = options.pop("column", None)
        checked = validate(ReadOptions, options, "the arguments")
        if isinstance(texts, TextIndex):
            if texts.model != self._trial_id:
                raise UserError(f"Another model encoded these texts. {REMEDY}")
            return texts
        if isinstance(texts, str | os.PathLike):
            texts = os.path.expanduser(texts)  # noqa: PTH111  (Path.expanduser raises on a text such as "~5 km")
        if not (isinstance(texts, str) and is_index(path := Path(texts))):
            return read_texts(texts, None if column is None else str(column), checked)
        index = load_index(path, self._trial_id)
        if isinstance(index, TextIndex) and not self._gives_vectors_of(index):
            raise UserError(f"{path}: this model, in this release of mpsim, gives other vectors. {REMEDY}")
        return index

    def _gives_vectors_of(self, index: TextIndex) -> bool:
        """By its first text, and by its longest, which alone may show a change in how long texts are read."""
        texts, matcher = index.entries.distinct, Matcher(self._contents, self._tokenise)
        checked = {0, texts.index(max(texts, key=len))} if texts else set()
        return all(matcher.gives(index.vectors[number], texts[number]) for number in checked)

    def _encoded(self, read: Texts | TextIndex) -> TextIndex:
        if isinstance(read, TextIndex):
            return read
        return TextIndex(read, Matcher(self._contents, self._tokenise).vectors(read.distinct), self._trial_id)


def _entries(read: Texts | TextIndex) -> Texts:
    return read.entries if isinstance(read, TextIndex) else read


def _queries(queries: str | Iterable[str]) -> list[str]:
    if isinstance(queries, str):
        return [_query(queries, "The query")]
    if not is_list(queries):
        raise UserError("Queries are a string or a list of strings. Of a table, pass one column.")
    return [_query(query, f"The query at index {at}") for at, query in enumerate(checked_texts(queries, "query"))]


def _query(query: object, where: str) -> str:
    if not (text := checked_text(query, where)).strip():
        raise UserError(f"{where} is blank. Give some words to search for.")
    return text


def _count(value: object, name: str) -> int:
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise UserError(f"{name} must be a whole number from 1, not {value!r}.")
    return int(value)


def _candidates(candidates: int | None, exact: bool) -> int | None:
    if exact and candidates is not None:
        raise UserError("An exact search takes everything as a candidate. Leave out --candidates or --exact.")
    return None if candidates is None else _count(candidates, "candidates")


def _texts(entries: Texts, chosen: Numbers) -> list[str]:
    return [entries.texts[entry] for entry in chosen]


def _positions(entries: Texts, chosen: Numbers) -> Numbers:
    return np.array([entries.positions[entry] for entry in chosen], np.int64)


def _frame(**columns: list[str] | Numbers | Scores) -> "pd.DataFrame":
    import pandas as pd

    typed = {name: pd.array(each, "str") if isinstance(each, list) else each for name, each in columns.items()}
    return pd.DataFrame(typed)
