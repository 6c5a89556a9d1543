"""Well-known vector files, which the setting `url` may name."""

from typing import NamedTuple


class PublicVectors(NamedTuple):
    """A well-known vector file, and the addresses that serve it."""

    title: str
    checksum: str | None
    urls: tuple[str, ...]


PUBLIC_VECTORS = {
    "stanford": PublicVectors(
        "GloVe 840B, from Stanford's archive (Pennington et al. 2014)",
        "sha256:c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
        (
            "https://nlp.stanford.edu/data/glove.840B.300d.zip",
            "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip",
        ),
    ),
    "paragram": PublicVectors(
        "PARAGRAM, the original vectors (Wieting et al. 2015)",
        "md5:b6b66e1e16bf6e08f228f3b6c2147900",
        ("http://ttic.uchicago.edu/~wieting/paragram_vectors.txt",),
    ),
    "fasttext": PublicVectors(
        "fastText, English Wikipedia (Bojanowski et al. 2017)",
        None,
        ("https://dl.fbaipublicfiles.com/fasttext/vectors-wiki/wiki.en.vec",),
    ),
}
