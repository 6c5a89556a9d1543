"""Speed, recall and memory of search and duplicates: python benchmarks/search.py FOLDER

The models learn from SICK's training pairs, and search its test sentences and MSRP's. FOLDER keeps the models and their
exact scores, which take most of the first run's time. Fails if a figure misses its target. The targets of time are for
2 idle cores.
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
from typing import Any, NamedTuple

import numpy as np
import pandas

import mpsim
from mpsim.pipeline.core.files import file_digest, value_digest, write_text
from mpsim.pipeline.core.text import table
from mpsim.pipeline.data.corpora.download import corpus_files
from mpsim.pipeline.data.reading import read_pairs
from mpsim.pipeline.systems import BUILT_IN

TEXTS, CHECKED_TEXTS, MANY_TEXTS, QUERIES, TOP = 5000, 1000, 100_000, 50, 100
MPSIM = Path(sys.executable).with_name("mpsim")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FINE_TUNED = ("bi_encoder", "cross_encoder")  # for one epoch, to spare the CPU
CHECKED_QUERIES = dict.fromkeys(BUILT_IN, 20) | {"mpcnn": QUERIES, "cross_encoder": 10}  # each scores every text
ROUNDING = 1e-5  # by which one pair's score may differ between two batches


class Figure(NamedTuple):
    name: str
    value: str
    target: str = ""
    met: bool = True


class Bench:
    """Each method that yields figures is a part that can be run alone."""

    def __init__(self, folder: Path, systems: list[str]) -> None:
        self.folder, self.systems, self.files = folder, systems, corpus_files("sick", "public")
        self.texts = sentences(self.files["SICK_test_annotated.txt"])[:TEXTS]
        unseen = sorted(set(sentences(self.files["SICK_trial.txt"])) - set(self.texts))
        self.queries = shuffled(unseen)[:QUERIES]

    def speed(self) -> Iterator[Figure]:
        seconds, _ = self.run_duplicates(self.texts)
        yield Figure(f"MP-CNN: duplicates of {len(self.texts):,} texts", f"{seconds:.1f} s", "60 s", seconds <= 60)
        model = mpsim.load(self.trained("mpcnn"))
        index = model.index(self.texts)
        times = [seconds_of(model.search, query, index) for query in self.queries]
        value = f"{median(times):.3f} s (the slowest {max(times):.3f} s)"
        yield Figure(f"MP-CNN: a query to {len(index):,} encoded texts", value, "0.3 s", median(times) < 0.3)

    def recall(self) -> Iterator[Figure]:
        """The share of the exact top 10 that `search` finds by default, in the training's domain and in another."""
        news = shuffled(sentences(corpus_files("msrp", "public")["msr_paraphrase_test.txt"]))
        lists = {"SICK": (self.queries, self.texts), "MSRP": (news[-QUERIES:], news[:CHECKED_TEXTS])}
        for system in self.systems:
            for corpus, (queries, texts) in lists.items():
                yield self.recall_of(system, corpus, queries[: CHECKED_QUERIES[system]], texts)

    def recall_of(self, system: str, corpus: str, queries: list[str], texts: list[str]) -> Figure:
        """By `model.score` of every pair. A text that ties with the tenth best counts as found."""
        model = mpsim.load(self.trained(system))
        pairs = [(query, text) for text in texts for query in queries]  # so that a batch has few texts to read
        scores = self.kept(system, [queries, texts], lambda: model.score(pairs).tolist())
        index, shares, times = model.index(texts), [], []
        for query, exact in zip(queries, np.reshape(scores, (len(texts), len(queries))).T, strict=True):
            started = time.perf_counter()
            found = model.search(query, index)
            times.append(time.perf_counter() - started)
            shares.append(np.sum(exact[found.position] >= np.sort(exact)[-10] - ROUNDING) / 10)
        share = float(np.mean(shares))
        name = f"{system}: of the exact top 10 in {len(texts):,} texts of {corpus}"
        return Figure(name, f"{share:.1%}, in {median(times):.3f} s a query", "95%", share >= 0.95)

    def duplicates(self) -> Iterator[Figure]:
        """The default begins with 8 candidates a text in a list of this length, as it does in the longer one."""
        model, texts = mpsim.load(self.trained("mpcnn")), self.texts[:CHECKED_TEXTS]
        exact = self.kept("mpcnn", texts, lambda: pairs_of(model.duplicates(texts, TOP, exact=True)))
        found = pairs_of(model.duplicates(texts, TOP))
        share = np.mean([pair in found for pair in exact])
        name = f"MP-CNN: of the exact top {TOP} pairs of {len(texts):,} texts"
        yield Figure(name, f"{share:.0%}", "95%", share >= 0.95)

    def encoder(self) -> Iterator[Figure]:
        """Both are loaded and warm before the clock starts."""
        from sentence_transformers import SentenceTransformer, util

        settings = "cosine.inputs=[encoder]", f"embeddings.encoder.model={ENCODER}"
        ours = mpsim.load(self.trained("cosine-encoder", *settings))
        theirs = SentenceTransformer(ENCODER, device="cpu")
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

    def trained(self, name: str, *settings: str) -> Path:
        """The model FOLDER/`name`, which is trained unless it is there. The name begins with its system's."""
        out, system = self.folder / name, name.partition("-")[0]
        if system in FINE_TUNED:
            settings += ("train.epochs=1",)
        if not out.exists():
            options = [f"--system={system}", *(f"--set={each}" for each in settings), "--out", out, "--device=cpu"]
            subprocess.run([MPSIM, "train", self.files["SICK_train.txt"], "--holdout=0", *options], check=True)
        return out

    def kept(self, system: str, inputs: object, compute: Callable[[], Any]) -> Any:
        """What the system's model gives for these inputs, computed once."""
        key = value_digest([file_digest(self.trained(system) / "model.json"), inputs])
        file = self.folder / f"exact-{system}-{key}.json"
        if not file.exists():
            write_text(file, json.dumps(compute()))
        return json.loads(file.read_text())

    def run_duplicates(self, texts: list[str]) -> tuple[float, int]:
        """The command's seconds from start to end, and its peak memory in bytes."""
        write_text(file := self.folder / "texts.txt", "\n".join(texts))
        command = [MPSIM, "duplicates", self.trained("mpcnn"), file, f"--top={TOP}", "--jsonl"]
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


def sentences(file: Path) -> list[str]:
    pairs = read_pairs(file).pairs
    return list(dict.fromkeys(text for pair in zip(pairs.a, pairs.b, strict=True) for text in pair))


def shuffled(texts: list[str]) -> list[str]:
    return [texts[number] for number in np.random.default_rng(0).permutation(len(texts))]


def seconds_of(function: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def pairs_of(found: pandas.DataFrame) -> list[list[int]]:
    return found[["a_position", "b_position"]].to_numpy().tolist()


def main() -> None:
    # Memory comes first: a child's peak counts what its parent held when it started.
    parts = ["memory", "speed", "recall", "duplicates", "encoder"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", choices=parts, help="run just this part; may be repeated")
    parser.add_argument("--system", action="append", choices=BUILT_IN, help="measure just its recall; may be repeated")
    arguments = parser.parse_args()
    bench = Bench(arguments.folder, arguments.system or list(BUILT_IN))
    chosen = arguments.only or (["recall"] if arguments.system else parts)
    figures = []
    for part in sorted(set(chosen), key=parts.index):
        for figure in getattr(bench, part)():
            print(f"{figure.name}: {figure.value}", file=sys.stderr)
            figures.append(figure)
    print(table([["", "measured", "target"], *(figure[:3] for figure in figures)]))
    if missed := [figure.name for figure in figures if not figure.met]:
        sys.exit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
