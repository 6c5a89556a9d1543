"""Time `mpsim errors` and `mpsim.predictions` on the exported trials of `tables`: python benchmarks/errors.py

Run it in a checkout whose three tasks are prepared. Larger studies repeat those trials under further seeds. Exits
non-zero if a limit is missed.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mpsim.pipeline.analysis.recorded import find_studies, finished_records
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.trial.manifest import Entry
from mpsim.pipeline.workspace.paths import Workspace

COPIES = (1, 4, 16)
ERRORS = [Path(sys.executable).with_name("mpsim"), "errors", "tables", "--task", "sick", "--variant", "ablation-9"]
PREDICTIONS = [sys.executable, "-c", "import mpsim; print(len(mpsim.predictions()))"]


def export_copies(source: Workspace, target: Workspace, copies: int) -> int:
    """Write the study with so many times its seeds, and return its number of trials."""
    (manifest,) = find_studies(source, "tables")
    records = finished_records(source, manifest.entries)
    entries, lines = [], []
    for copy in range(copies):
        for entry in manifest.entries:
            record = records[entry.trial_id]
            trial = record.trial.model_copy(update={"seed": entry.seed + 100 * copy})
            entries.append(Entry.of(trial, entry.variant))
            lines.append(record.model_copy(update={"trial": trial}).model_dump_json())
    larger = manifest.model_copy(update={"entries": entries})
    write_text(target.reports / "manifests" / "tables.json", larger.model_dump_json())
    write_text(target.reports / "records" / "tables.jsonl", "\n".join(lines))
    return len(entries)


def timed(command: list[str | Path], folder: Path) -> tuple[float, str]:
    """The command's CPU seconds, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.check_output(command, cwd=folder, text=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, printed


def main(source: Workspace, target: Workspace) -> None:
    shutil.copy(source.params, target.params)
    (target.root / "data").symlink_to(source.root / "data")
    seconds = []
    for copies in COPIES:
        trials = export_copies(source, target, copies)
        (errors, _), (frame, rows) = timed(ERRORS, target.root), timed(PREDICTIONS, target.root)
        print(f"{trials:,} trials: errors {errors:.1f} s of CPU; predictions {frame:.1f} s for {int(rows):,} rows")
        seconds.append(errors)
    if seconds[0] > 10 or seconds[2] / seconds[1] > COPIES[2] / COPIES[1]:
        sys.exit("Missed a limit: 10 s for `errors`, or linear growth.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Workspace.at(), Workspace(Path(scratch)))
