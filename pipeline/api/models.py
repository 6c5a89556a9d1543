"""`train` and `load`. Each imports what it needs when it is called."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.environment import NO_TELEMETRY, environment
from mpsim.pipeline.core.errors import UserError

if TYPE_CHECKING:
    from mpsim.pipeline.data.reading import Labels, PairSource
    from mpsim.pipeline.trained.model import TrainedModel

StrPath = str | os.PathLike[str]


@environment(NO_TELEMETRY)
def load(folder: StrPath, *, device: str = "cpu", threads: int | None = None, trust_code: bool = False) -> TrainedModel:
    """Load a saved model.

    >>> load("my-model").score([("A cat sleeps.", "A kitten is napping.")])

    Args:
        folder: What `train`, `model.save`, `mpsim train` or `mpsim export` wrote. An ONNX export runs on
            the CPU, without torch.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one.
        threads: CPU threads. By default, one for each core that the process may use, up to 16.
        trust_code: Run the Python file that the model holds, if it has one. Without this, such a model is refused.

    Returns:
        The model, ready to `score` pairs.

    Raises:
        UserError: The folder is not a whole model, the vectors that it names can't be had, or memory ran out.
    """
    from mpsim.pipeline.trained.model import TrainedModel
    from mpsim.pipeline.trained.storage.contents import read_contents
    from mpsim.pipeline.trained.storage.description import GRAPH
    from mpsim.pipeline.trial.runtime import choose_runtime

    path = Path(folder).expanduser()
    if (path / GRAPH).is_file():
        if device not in ("cpu", "auto"):
            raise UserError("mpsim runs an exported model on the CPU. For a GPU, use the model that it was made from.")
        device = "cpu"
    return TrainedModel(read_contents(path, choose_runtime(device, threads), trust_code=trust_code), path)


@environment(NO_TELEMETRY)
def train(
    pairs: PairSource,
    labels: Labels | None = None,
    *,
    system: StrPath = "auto",
    set: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    dev: PairSource | None = None,
    test: PairSource | None = None,
    params: StrPath | None = None,
    start: StrPath | None = None,
    range: tuple[float, float] | None = None,
    holdout: float | None = None,
    precision: float | None = None,
    seed: int = 1,
    bundle: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    **reading: Any,
) -> TrainedModel:
    """Train a model on pairs of sentences. Each keyword is the flag of `mpsim train` with its name.

    >>> model = train(frame)
    >>> model.metrics["dev"]["pearson"]

    Args:
        pairs: A file's path, a data frame, or an iterable of `(a, b)` or of `(a, b, label)`. Pairs without
            labels are taken to match, and train a model of retrieval.
        labels: One for each pair, or the name of their column, if they are not to be found in `pairs`.
        system: A system's name, or the path of a .py file that defines one. `auto` fine-tunes a pretrained
            encoder as suits the pairs, unless `set` has a setting of one system, which selects that.
        set: Settings by dotted key, as in params.yaml.
        out: A new folder to save the model in. `model.save` can do so later.
        dev: The validation set, with its labels, in any form that `pairs` takes. By default it is held out of those.
        test: Labelled pairs to score once, at the end.
        params: A file of settings in the form of params.yaml, which `set` lies over.
        start: A saved model to go on from, if it is a pretrained encoder, fine-tuned or not.
        range: The lowest and the highest score of the labels' scale.
        holdout: The share of the pairs to hold out, if there is no `dev`. By default, about 0.1.
        precision: For yes and no: set the threshold so that at least this share of the model's yeses are right. If the
            held-out pairs can't show that, a warning says so, and the threshold is the most precise that they show.
        seed: Seeds the weights and the order of the pairs. With a named `system`, a study with this seed
            trains the same model.
        bundle: Copy all pretrained inputs into `out` too.
        overwrite: Replace the saved model at `out`.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one.
        threads: CPU threads. By default, one for each core that the process may use, up to 16.
        **reading: How to read the pairs, where the guess is wrong. Each is optional:

            - `a_column`, `b_column`, `label_column`: a column's name, or its number from 1.
            - `group_column`: the column of the question or its id, which makes the task one of ranking.
            - `cluster_column`: in a table of texts, the column of the id that texts of one meaning share.
            - `positive`: the label that means yes. `unlabelled`: the one that stands for a missing label.
            - `classes`: whether the labels are classes. `class_names`: those that 0, 1, 2 and so on stand for.
            - `header`, `skip_rows`, `delimiter`, `quotes`, `encoding`, `decimal`, `sheet`: how a file is written.
            - `gold`: a file with a label on each line.

    Returns:
        The model, ready to `score` pairs. Its `metrics` are those on the dev and test pairs.

    Raises:
        UserError: The pairs or the settings have a mistake, the training diverged or ended worse than chance, or
            memory ran out.
        KeyboardInterrupt: After Ctrl-C. Once a network has taken a step, `out` then holds it as it was.
    """
    from mpsim.pipeline.core.validation import whole_number
    from mpsim.pipeline.trained.model import TrainedModel
    from mpsim.pipeline.trained.precision import check_precision
    from mpsim.pipeline.trained.progress import Stop
    from mpsim.pipeline.trained.settings import TrainSettings
    from mpsim.pipeline.trained.storage.contents import write_contents
    from mpsim.pipeline.trained.storage.folder import beside, check_destination
    from mpsim.pipeline.trained.train import train_model
    from mpsim.pipeline.trial.runtime import choose_runtime

    from .arguments import read_task_arguments, settings_of

    if not isinstance(system, str | os.PathLike):
        raise UserError("system takes a name or the path of a .py file. Put the system's class in such a file.")
    settings, seed = settings_of(set), whole_number(seed, "seed", 0)
    check_precision(precision)
    folder = Path(out).expanduser() if out else None
    if folder:
        check_destination(folder, overwrite)
    file = Path(params).expanduser() if params else None
    given = TrainSettings(os.fspath(system), file, settings, Path(start).expanduser() if start else None)
    runtime = choose_runtime(device, threads)
    raw = read_task_arguments(pairs, labels, dev, test, range, holdout, reading)
    stop = Stop()
    contents = train_model(raw, given, seed, runtime, precision, stop if folder else None)
    if folder:
        if stop.share is not None and folder.exists() and any(folder.iterdir()):
            folder = beside(folder, "-stopped")  # half a training must not replace a whole one
        write_contents(contents, folder, bundle=bundle, overwrite=overwrite)
    if stop.asked:
        raise KeyboardInterrupt(f"The model so far is in {folder}.")
    return TrainedModel(contents, folder)
