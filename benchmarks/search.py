"""Speed, recall and memory of search and duplicates, on SICK's test sentences: python benchmarks/search.py FOLDER

FOLDER keeps the trained models and the exact ranking, which take some minutes the first time. Fails if a figure misses
its target. The targets of time are for 2 idle cores.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas

import mpsim
from mpsim.pipeline.core.display import table
from mpsim.pipeline.core.files import file_digest, value_digest, write_text
from mpsim.pipeline.data.corpora.download import corpus_files
from mpsim.pipeline.data.reading import read_pairs

TEXTS, CHECKED_TEXTS, MANY_TEXTS, QUERIES, TOP = 5000, 1000, 100_000, 50, 100
MPSIM = Path(sys.executable).with_name("mpsim")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class Figure(NamedTuple):
    name: str
    value: str
    target: str = ""
    met: bool = True


class Bench:
    """Each method that yields figures is a part that can be run alone."""

    def __init__(self, folder: Path, model: Path | None) -> None:
        self.folder, self.files = folder, corpus_files("sick", "public")
        self.mpcnn = model or self.trained("mpcnn")
        self.texts = self.sentences("SICK_test_annotated.txt")[:TEXTS]
        self.queries = self.sentences("SICK_trial.txt")[:: 900 // QUERIES][:QUERIES]

    def speed(self) -> Iterator[Figure]:
        seconds, _ = self.run_duplicates(self.texts)
        yield Figure(f"MP-CNN: duplicates of {len(self.texts):,} texts", f"{seconds:.1f} s", "60 s", seconds <= 60)
        index = (model := mpsim.load(self.mpcnn)).index(self.texts)
        [seconds] = self.query_seconds(lambda query: model.search(query, index))
        yield Figure("MP-CNN: a query to encoded texts", f"{1000 * seconds:.0f} ms", "100 ms", seconds < 0.1)

    def recall(self) -> Iterator[Figure]:
        """The default gives a list of this length 8 candidates a text, as it does the longer one."""
        model, texts = mpsim.load(self.mpcnn), self.texts[:CHECKED_TEXTS]
        key = value_digest([file_digest(self.mpcnn / "weights" / "weights.safetensors"), texts])
        if not (kept := self.folder / f"exact-{key}.json").exists():
            write_text(kept, json.dumps(pairs_of(model.duplicates(texts, TOP, exact=True))))
        exact, found = json.loads(kept.read_text()), pairs_of(model.duplicates(texts, TOP))
        for top in (TOP, 20):
            share = np.mean([pair in found[:top] for pair in exact[:top]])
            yield Figure(
                f"MP-CNN: of the exact top {top} of {len(texts):,} texts", f"{share:.0%}", "95%", share >= 0.95
            )
        queries, index = self.texts[CHECKED_TEXTS::400], model.index(texts)
        quick, whole = (model.search(queries, index, exact=each) for each in (False, True))
        share = len(quick.merge(whole, on=["query", "text"])) / len(whole)
        yield Figure("MP-CNN: of a query's exact top 10 in those", f"{share:.0%}")

    def encoder(self) -> Iterator[Figure]:
        """Both are loaded and warm before the clock starts."""
        from sentence_transformers import SentenceTransformer, util

        settings = "cosine.inputs=[encoder]", f"embeddings.encoder.model={ENCODER}"
        ours, theirs = mpsim.load(self.trained("cosine", *settings)), SentenceTransformer(ENCODER, device="cpu")
        index, vectors = ours.index(self.texts), theirs.encode(self.texts, convert_to_tensor=True)
        queries = self.query_seconds(
            lambda query: ours.search(query, index),
            lambda query: util.semantic_search(theirs.encode(query, convert_to_tensor=True), vectors),
        )
        duplicates = [
            seconds_of(ours.duplicates, self.texts, TOP),
            seconds_of(util.paraphrase_mining, theirs, self.texts),
        ]
        for name, (own, other) in {"duplicates": duplicates, "a query": queries}.items():
            value = f"{own / other:.2f}× ({own:.3g} s and {other:.3g} s)"
            yield Figure(f"Encoder: {name}, beside sentence-transformers", value, "1.2×", own <= 1.2 * other)

    def memory(self) -> Iterator[Figure]:
        """Each text joins the first half of one sentence to the second half of another."""
        words, random, texts = [text.split() for text in self.texts], np.random.default_rng(0), {}
        while len(texts) < MANY_TEXTS:
            a, b = (words[number] for number in random.integers(len(words), size=2))
            texts[" ".join(a[: len(a) // 2] + b[len(b) // 2 :])] = None
        seconds, peak = self.run_duplicates(list(texts))
        value = f"{peak / 1e9:.2f} GB, in {seconds:.0f} s"
        yield Figure(f"MP-CNN: duplicates of {len(texts):,} texts", value, "2 GB", peak < 2e9)

    def trained(self, system: str, *settings: str) -> Path:
        if not (out := self.folder / system).exists():
            options = [f"--system={system}", *(f"--set={each}" for each in settings), "--out", out, "--device=cpu"]
            subprocess.run([MPSIM, "train", self.files["SICK_train.txt"], "--holdout=0", *options], check=True)
        return out

    def sentences(self, file: str) -> list[str]:
        pairs = read_pairs(self.files[file]).pairs
        return list(dict.fromkeys(text for pair in zip(pairs.a, pairs.b, strict=True) for text in pair))

    def run_duplicates(self, texts: list[str]) -> tuple[float, int]:
        """The command's seconds from start to end, and its peak memory in bytes."""
        write_text(file := self.folder / "texts.txt", "\n".join(texts))
        command = [MPSIM, "duplicates", self.mpcnn, file, f"--top={TOP}", "--jsonl"]
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            printed = len(list(process.stdout or ()))
            _, status, usage = os.wait4(process.pid, 0)
        if status or printed != TOP:
            sys.exit(f"mpsim duplicates failed, after {printed} lines.")
        return time.monotonic() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    def query_seconds(self, *searches: Callable[[str], object]) -> list[float]:
        """The median of each search. They take turns, so that a change in the machine's load meets all alike."""
        rounds = [[seconds_of(search, query) for search in searches] for query in self.queries]
        return list(map(median, zip(*rounds, strict=True)))


def seconds_of(function: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def pairs_of(found: pandas.DataFrame) -> list[list[int]]:
    return found[["a_position", "b_position"]].to_numpy().tolist()


def main() -> None:
    # Memory comes first: a child's peak counts what its parent held when it started.
    parts = ["memory", "speed", "recall", "encoder"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path, help="an MP-CNN that was trained on SICK, in place of a new one")
    parser.add_argument("--only", action="append", choices=parts, help="run just this part; may be repeated")
    arguments = parser.parse_args()
    bench = Bench(arguments.folder, arguments.model)
    figures = [figure for part in parts if part in (arguments.only or parts) for figure in getattr(bench, part)()]
    print(table([["", "measured", "target"], *(figure[:3] for figure in figures)]))
    if missed := [figure.name for figure in figures if not figure.met]:
        sys.exit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
