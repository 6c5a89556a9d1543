"""Match the labels of a published classifier, such as a reranker or an NLI model, to a task's. It needs no torch."""

import re
from collections.abc import Sequence

from ..tasks.kinds import kind_of
from ..tasks.target import Target

_YES = {"entailment", "duplicate", "duplicates", "paraphrase", "equivalent", "relevant", "similar", "yes", "true"}
_SPELLINGS = {
    **dict.fromkeys(["entail", "entails", "entailed"], "entailment"),
    **dict.fromkeys(["contradict", "contradicts", "contradictory"], "contradiction"),
}


def matching_labels(labels: Sequence[str], target: Target) -> list[int] | None:
    """The numbers of the `labels` that answer the task: one for each of its classes, or else the one that means yes.

    None if the classifier answers another question.
    """
    names = [_plain(label) for label in labels]
    if kind_of(target).output_shape:
        wanted = [_plain(name) for name in target.classes]
        is_matched = len(set(wanted)) == len(wanted) and set(wanted) <= set(names)
        return [names.index(name) for name in wanted] if is_matched else None
    if names == ["0", "1"]:
        return [1]
    found = [number for number, name in enumerate(names) if name in _YES or len(names) == 1]
    return found if len(found) == 1 else None


def _plain(label: str) -> str:
    """Without case or punctuation. The library calls a label that has no name LABEL_0, LABEL_1 and so on."""
    name = re.sub(r"^label_(?=\d+$)|[\W_]", "", label.casefold())
    return _SPELLINGS.get(name, name)
