"""Peak memory of reading a made-up vector file of the size of Stanford's GloVe 840B: python benchmarks/vector_file.py

Fails if it needs 1 GB. It takes some minutes and 3 GB of scratch disk; --dim 2 keeps the words and saves both.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

from mpsim.pipeline.embeddings.pretrained import file_source, open_source
from mpsim.pipeline.embeddings.settings import GloveSettings

WORDS, MOST_MB = 2_196_017, 1000


def write_archive(path: Path, dim: int) -> None:
    values = " ".join(f"{value:.5g}" for value in np.random.default_rng(0).normal(0, 0.4, dim))
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("vectors.txt", "w", force_zip64=True) as file,
    ):
        for first in range(0, WORDS, 1000):
            file.write("".join(f"w{word:07} {values}\n" for word in range(first, min(first + 1000, WORDS))).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dim", type=int, default=300)
    dim = parser.parse_args().dim
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MPSIM_CACHE"] = scratch
        write_archive(Path(scratch, "vectors.zip"), dim)
        started = time.process_time()
        table = open_source(file_source(GloveSettings(path="vectors.zip"), Path(scratch)), Path(scratch))
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        print(f"{len(table.rows):,} words, {table.dim}-d: {time.process_time() - started:.0f} s, {peak_mb:.0f} MB")
    sys.exit(peak_mb >= MOST_MB)


if __name__ == "__main__":
    main()
