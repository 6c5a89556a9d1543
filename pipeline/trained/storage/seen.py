"""Fingerprints of the pairs that a model learnt from, so that judging it on them gets a warning."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from mpsim.pipeline.data.pairs import Pairs, Side
from mpsim.pipeline.data.split import pair_keys

from .description import SEEN


def fingerprints(pairs: Pairs[Side]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b("\n".join(sorted(key)).encode(), digest_size=8).digest() for key in pair_keys(pairs))
    return np.frombuffer(b"".join(digests), "<u8")


def save_seen(seen: NDArray[np.uint64], folder: Path) -> None:
    save_file({"pairs": np.unique(seen)}, folder / SEEN)


def load_seen(folder: Path) -> NDArray[np.uint64]:
    return load_file(folder / SEEN)["pairs"] if (folder / SEEN).exists() else np.empty(0, np.uint64)
