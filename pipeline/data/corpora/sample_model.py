"""A small spaCy pipeline made from the bundled sample's words. It stands in for the real model, with no download."""

from pathlib import Path

from mpsim.pipeline.core.files import PACKAGE_ROOT, cached_folder, file_digest, value_digest

SAMPLE = PACKAGE_ROOT / "pipeline" / "sample"
_WORDS = SAMPLE / "words.npz"
_UNKNOWN_TAG = "XX"


def sample_model_folder() -> Path:
    version = value_digest([file_digest(_WORDS), file_digest(Path(__file__))])
    return cached_folder(f"spacy/sample-{version}", _build)


def _build(folder: Path) -> None:
    import numpy as np
    from spacy.lang.en import English
    from spacy.vectors import Vectors

    with np.load(_WORDS) as sample:
        words, tags, vectors = sample["words"], sample["tags"], sample["vectors"].astype(np.float32)
    pipeline = English()
    keys = [pipeline.vocab.strings.add(word) for word in words.tolist()]
    pipeline.vocab.vectors = Vectors(strings=pipeline.vocab.strings, data=vectors, keys=keys, name="sample")
    # Later rules win: a word has the tag of its own spelling, or else that of its lower-case form.
    rules = [{"patterns": [[{}]], "attrs": {"TAG": _UNKNOWN_TAG}}] + [
        {"patterns": [[{form: {"IN": words[tags == tag].tolist()}}]], "attrs": {"TAG": tag}}
        for form in ("LOWER", "ORTH")
        for tag in np.unique(tags).tolist()
    ]
    pipeline.add_pipe("attribute_ruler").add_patterns(rules)  # type: ignore[attr-defined]
    pipeline.to_disk(folder)
