"""Remake pipeline/sample/words.npz after editing the sample's sentences.

Usage: python scripts/build_sample_words.py FOLDER_OF_EN_CORE_WEB_LG
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import spacy

from mpsim.pipeline.data.corpora.sample_model import SAMPLE
from mpsim.pipeline.data.corpora.spacy_model import UNUSED_COMPONENTS
from mpsim.pipeline.data.reading import read_pairs


def sentences() -> list[str]:
    files = [file for file in sorted(SAMPLE.glob("corpora/**/*.txt")) if file.parent.name != "ppdb"]
    splits = [read_pairs(file).pairs for file in files if ".gs." not in file.name]
    return [sentence for pairs in splits for sentence in (*pairs.a, *pairs.b)]


def main(model: Path) -> None:
    pipeline = spacy.load(model, exclude=UNUSED_COMPONENTS)
    tags: dict[str, Counter[str]] = defaultdict(Counter)
    for document in pipeline.pipe(sentences()):
        for token in document:
            tags[token.text][token.tag_] += 1
    words = sorted(word for word in tags if pipeline.vocab.has_vector(word))
    np.savez_compressed(
        SAMPLE / "words.npz",
        words=np.array(words),
        tags=np.array([tags[word].most_common(1)[0][0] for word in words]),
        vectors=np.array([pipeline.vocab.get_vector(word) for word in words], dtype=np.float16),
    )
    print(f"Kept {len(words)} words. Without a vector: {', '.join(sorted(tags.keys() - words)) or 'none'}.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
