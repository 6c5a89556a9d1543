"""Set saved and exported models beside sentence-transformers, on the same weights.

    python benchmarks/shipping.py FOLDER [--only scoring|lists|clusters] [--texts N] [--above SCORE] [--peer-onnx DIR]

FOLDER keeps a bi-encoder and a cross-encoder that learn from 2,000 pairs of the STS Benchmark. Each timed run is a new
process, which may use every core. The library's ONNX back end needs older releases than mpsim does:

    pip install --target DIR --no-deps 'sentence-transformers<6' 'transformers<4.58' 'huggingface-hub<1' \\
        'tokenizers<0.23' 'optimum~=2.1.0' optimum-onnx
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from itertools import combinations
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from training import job_splits

from mpsim.pipeline.core.environment import NO_TELEMETRY

MODELS = {
    "bi": [],
    "cross": [
        "--system=cross_encoder",
        "--set=cross_encoder={head: first_token, trained_layers: 3}",  # a head that the peer can run
        "--set=train={epochs: 2, learning_rate: 1.5e-4}",
    ],
}
ROUNDS, TIMED_PAIRS, SINGLE_PAIRS = 3, 300, 30
QUERY = "A man is playing a guitar."

# Each program defines `score`. The peer's bi-encoder gives cosines, and reads both sides in one call.
OURS = "import mpsim\nmodel = mpsim.load({folder!r})\nscore = model.score"
PEER = {
    "cross": """
from sentence_transformers import CrossEncoder
model = CrossEncoder({folder!r}, {options})
score = model.predict""",
    "bi": """
from sentence_transformers import SentenceTransformer, util
model = SentenceTransformer({folder!r}, {options})
def score(pairs):
    vectors = model.encode([text for pair in pairs for text in pair])
    return util.pairwise_cos_sim(vectors[::2], vectors[1::2]).numpy()""",
}
PEER_EXPORT = """
from sentence_transformers import export_dynamic_quantized_onnx_model
model.save({out!r})
export_dynamic_quantized_onnx_model(model, "avx2", {out!r}, file_suffix="int8")"""
TIMING = """
import json, sys, time
def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started
"""
SCORING = f"""
pairs = json.load(open("pairs.json"))
score(pairs[:1])
cold = time.time() - float(sys.argv[1])
one = [seconds(score, [pair]) for pair in pairs[:: len(pairs) // {SINGLE_PAIRS}]]
many = seconds(score, pairs[:: len(pairs) // {TIMED_PAIRS}])
print(json.dumps([cold, sorted(one)[len(one) // 2], many, score(pairs).tolist() if sys.argv[2] == "0" else None]))
"""
# For each job: mpsim's command, and its and the peer's Python. The last two jobs take what `index` saved.
LISTS = {
    "score": (["pairs.csv"], "score(pairs)", "score(pairs)"),
    "index": (
        ["texts.txt", "--out=index"],
        "model.index(texts).save('index')",
        "numpy.save('vectors', model.encode(texts))",
    ),
    "search": (
        ["index", QUERY],
        f"model.search({QUERY!r}, 'index')",
        f"util.semantic_search(model.encode({QUERY!r}), numpy.load('vectors.npy'))",
    ),
    "duplicates": (
        ["index", "--top=TOP"],
        "model.duplicates('index', TOP)",
        "util.paraphrase_mining_embeddings(torch.from_numpy(numpy.load('vectors.npy')), max_pairs=TOP)",
    ),
}
LISTING = """
import numpy, pandas
texts = open("texts.txt").read().splitlines()
pairs = pandas.read_csv("pairs.csv").to_numpy().tolist()
score(pairs[:1])
print(seconds(lambda: {work}))
"""


def measured(command, folder, path=None):
    """What a process prints, its seconds, and its peak memory in GB."""
    variables = os.environ | NO_TELEMETRY | ({"PYTHONPATH": str(path)} if path else {})
    started = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, cwd=folder, env=variables) as run:
        printed = run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(f"This failed: {command}")
    return printed, time.monotonic() - started, usage.ru_maxrss / 1e6


def python(program, *arguments):
    return [sys.executable, "-c", TIMING + program, *arguments]


def prepare(folder, peer_onnx):
    """Train and export what the folder lacks, and return the dev pairs."""
    splits = job_splits("stsb", folder)
    splits["train"].to_csv(folder / "train.csv", index=False)
    (folder / "pairs.json").write_text(json.dumps(splits["dev"].iloc[:, :2].to_numpy().tolist()))
    for name, flags in MODELS.items():
        steps = {
            name: ["train", "train.csv", *flags],
            f"{name}-onnx": ["export", name, "--onnx"],
            f"{name}-int8": ["export", name, "--onnx", "--int8"],
        }
        for out, arguments in steps.items():
            if not (folder / out).exists():
                measured(["mpsim", *arguments, "--out", out], folder)
        if peer_onnx and not (folder / f"{name}-peer").exists():
            source = shutil.copytree(folder / name, folder / f"{name}-copy", dirs_exist_ok=True)
            modules = (source / "modules.json").read_text()  # under the names that the older release knows
            (source / "modules.json").write_text(re.sub(r"(sentence_transformers)[\w.]*\.", r"\1.models.", modules))
            program = PEER[name].format(folder=source.name, options="backend='onnx'")
            program += PEER_EXPORT.format(out=f"{name}-peer")
            measured(python(program), folder, peer_onnx)
    return splits["dev"]


def card_seconds(folder):
    """From the start of a process to the end of the program in an exported folder's README."""
    program = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    return median(measured([sys.executable, "-c", program], folder)[1] for _ in range(ROUNDS))


def scoring(folder, dev, peer_onnx):
    """The runners take turns, so that a change in the machine's load meets all alike. Times are medians."""
    rows = []
    for name in MODELS:
        runners = {"sentence-transformers": (PEER[name].format(folder=name, options=""), None)}
        for label, file in {"its ONNX": "model.onnx", "its int8": "model_int8.onnx"}.items() if peer_onnx else ():
            options = f"backend='onnx', model_kwargs={{'file_name': 'onnx/{file}'}}"
            runners[label] = PEER[name].format(folder=f"{name}-peer", options=options), peer_onnx
        runners |= {out: (OURS.format(folder=out), None) for out in (name, f"{name}-onnx", f"{name}-int8")}
        runs = {label: [] for label in runners}
        for number in range(ROUNDS):
            for label, (program, path) in runners.items():
                printed, _, _ = measured(python(program + SCORING, time.time(), number), folder, path)
                runs[label].append(json.loads(printed.splitlines()[-1]))
        for label, results in runs.items():
            cold, one, many = (median(result[column] for result in results) for column in range(3))
            row = {"model": name, "runner": label, "pairs/s": TIMED_PAIRS / many, "one pair, ms": 1000 * one}
            row |= {"cold, s": cold, "r": np.corrcoef(results[0][3], dev["label"])[0, 1]}
            rows.append(row | ({"README, s": card_seconds(folder / label)} if label.startswith(f"{name}-") else {}))
    return rows


def planted_rows(sentences, count):
    """Made-up titles of three pieces of real sentences. A fifth are edited copies; `truth` names each one's cluster."""
    random = np.random.default_rng(0)
    split = [words for each in sentences if len(words := re.findall(r"[A-Za-z]{3,}", each)) > 1]
    pieces = sorted({" ".join(words[at : at + 2]) for words in split for at in range(len(words) - 1)})
    originals = [" ".join(pieces[each] for each in row) for row in random.integers(len(pieces), size=(count, 3))]
    edits = [
        lambda words, at: [*words[:at], words[at][:-2] + words[at][-1], *words[at + 1 :]],  # a letter is lost
        lambda words, at: words[:at] + words[at + 1 :],
        lambda words, at: [*words, "(new)"],
        lambda words, at: words[2:] + words[:2],
        lambda words, at: [word.upper() for word in words],
    ]
    copies = count // 5
    truth = [*range(count - copies), *random.integers(max(1, copies), size=copies).tolist()]
    texts = originals[: count - copies]
    for source in truth[count - copies :]:
        texts.append(" ".join(edits[random.integers(len(edits))](texts[source].split(), random.integers(6))))
    return pd.DataFrame({"text": texts, "truth": truth}).sample(frac=1, random_state=0)


def lists(folder, dev, counts):
    """A command's seconds are those of its whole process, and Python's those of one call to a warm model."""
    rows = []
    for count in counts:
        top = str(max(100, count // 50))  # more than the exact repeats, which mpsim lists without comparing anything
        texts = planted_rows([*dev["sentence1"], *dev["sentence2"]], max(count, 2))["text"]
        (folder / "texts.txt").write_text("\n".join(texts[:count]))
        pd.DataFrame(texts.to_numpy().reshape(-1, 2), columns=["a", "b"]).to_csv(folder / "pairs.csv", index=False)
        for model in ("sentence-transformers", "bi", "bi-int8"):
            for job, (flags, *programs) in LISTS.items():
                *arguments, ours, theirs = (each.replace("TOP", top) for each in [*flags, *programs])
                if model == "sentence-transformers":
                    program = (
                        PEER["bi"].format(folder="bi", options="") + "\nimport torch" + LISTING.format(work=theirs)
                    )
                    printed, whole, _ = measured(python(program), folder)
                else:
                    printed, whole, _ = measured(python(OURS.format(folder=model) + LISTING.format(work=ours)), folder)
                    if whole < 60:  # or else the start is a trifle, and one run serves for both
                        whole = measured(["mpsim", job, model, *arguments], folder)[1]
                rows.append({"texts": count, "job": job, "model": model, "command": whole, "Python": float(printed)})
                print(rows[-1], file=sys.stderr)
    return rows


def clusters(folder, dev, counts, above):
    """Precision and recall are those of the pairs of rows that share a cluster."""

    def pairs(clusters):
        return {pair for rows in clusters.groupby(clusters).groups.values() for pair in combinations(rows, 2)}

    table = planted_rows([*dev["sentence1"], *dev["sentence2"]], max(counts)).reset_index(drop=True)
    table.to_csv(folder / "rows.csv", index_label="id")
    command = ["mpsim", "duplicates", "bi", "rows.csv", "--column=text", "--id-column=id", "--clusters", "--jsonl"]
    printed, seconds, peak = measured(command + [f"--above={above}"] * bool(above), folder)
    found, planted = (
        pairs(pd.Series(json.loads(line)["cluster"] for line in printed.splitlines())),
        pairs(table["truth"]),
    )
    shares = {"precision": len(found & planted) / len(found), "recall": len(found & planted) / len(planted)}
    return [{"rows": len(table), "seconds": seconds, "GB": peak, **shares}]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", choices=("scoring", "lists", "clusters"))
    parser.add_argument("--texts", action="append", type=int, help="by default 1, 1,000 and 100,000")
    parser.add_argument("--above", type=float, help="for the clusters, in place of mpsim's default")
    parser.add_argument("--peer-onnx", type=lambda path: Path(path).absolute())
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    dev, counts = prepare(given.folder, given.peer_onnx), given.texts or [1, 1000, 100_000]
    for part, *arguments in ((scoring, given.peer_onnx), (lists, counts), (clusters, counts, given.above)):
        if part.__name__ in (given.only or [part.__name__]):
            print(pd.DataFrame(part(given.folder, dev, *arguments)).round(4).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
