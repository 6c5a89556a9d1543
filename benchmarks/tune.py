"""Set `mpsim tune --minutes 5` beside two plain trainings, on three real files: python benchmarks/tune.py FOLDER

It takes about 20 minutes, and leaves the models in FOLDER. Each is scored once on its corpus's test file.
"""

import subprocess
import sys
import time
from pathlib import Path

import mpsim
from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.text import table

FILES = {
    "msrvid": ("train/STS.input.MSRvid.txt", "test/STS.input.MSRvid.txt"),
    "stsb": ("sts-train.csv", "sts-test.csv"),
    "msrp": ("msr_paraphrase_train.txt", "msr_paraphrase_test.txt"),
}
COMMANDS = {
    "tune": ["tune", "--minutes", "5"],
    "default": ["train"],
    "encoder": ["train", "--system", "cosine", "--set", "cosine.inputs=[encoder]"],
}


def main(folder: Path) -> None:
    subprocess.run(["mpsim", "init", folder], check=True)
    rows = [["corpus", "command", "test score", "seconds", "system"]]
    for corpus, files in FILES.items():
        subprocess.run(["mpsim", "download", corpus], cwd=folder, check=True)
        train, test = (folder / "data" / "raw" / corpus / file for file in files)
        for name, command in COMMANDS.items():
            out, started = folder / f"{corpus}-{name}", time.monotonic()
            subprocess.run(["mpsim", *command, train, "--test", test, "--out", out], check=True)
            seconds, model = time.monotonic() - started, mpsim.load(out)
            score = model.metrics["test"][kind_of(model.target).headline]
            rows.append([corpus, name, f"{score:.4f}", f"{seconds:.0f}", model.system])
    print(table(rows))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
