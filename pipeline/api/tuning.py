"""`tune`. Its search runs in a child process."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.environment import NO_TELEMETRY, environment

from .models import StrPath, load

if TYPE_CHECKING:
    import pandas as pd

    from mpsim.pipeline.data.reading import Labels, PairSource
    from mpsim.pipeline.trained.model import TrainedModel


@dataclass(frozen=True, eq=False, repr=False)
class TuneResult:
    """What `tune` found.

    Attributes:
        model: The winner, ready to score.
        leaderboard: The best configuration of each system, and a trivial baseline, each against the winner.
        trials: A row for each trial, with the columns that `trials` gives.
        summary: The results as `mpsim tune` prints them.
    """

    model: TrainedModel
    leaderboard: pd.DataFrame
    trials: pd.DataFrame
    summary: str

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.summary)}</pre>"


@environment(NO_TELEMETRY)
def tune(
    pairs: PairSource,
    labels: Labels | None = None,
    *,
    minutes: float,
    out: StrPath | None = None,
    dev: PairSource | None = None,
    test: PairSource | None = None,
    system: str | Sequence[str] = (),
    objective: str | None = None,
    set: Mapping[str, Any] | None = None,
    range: tuple[float, float] | None = None,
    holdout: float | None = None,
    precision: float | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    bundle: bool = False,
    overwrite: bool = False,
    in_process: bool = False,
    **reading: Any,
) -> TuneResult:
    """Find the best model for labelled pairs that the time allows. Each keyword is a flag of `mpsim tune`.

    >>> result = tune("pairs.csv", minutes=10, out="my-model")
    >>> result.model.score([("A cat sleeps.", "A kitten is napping.")])

    Args:
        pairs: A file's path, a data frame, or an iterable of `(a, b)` or of `(a, b, label)`.
        labels: One for each pair, or the name of their column, if they are not to be found in `pairs`.
        minutes: The time for all of it, counted over every call with this `out`.
        out: The model's folder, which always holds the best so far. A call with more minutes goes on from it.
            Without one, the model lives in memory, and Ctrl-C keeps nothing.
        dev: The pairs that rank the models. By default, folds of a small set, or a tenth of a large one.
        test: Labelled pairs to score once, at the end.
        system: The systems to try: names, or .py files of your own. The default, `auto`, is those on an encoder.
        objective: The metric that ranks the models. By default it is `pearson` for scores, `roc_auc` for yes and no,
            `accuracy` for classes, `map` for a ranking, and `mrr` for retrieval.
        set: Other vectors or another encoder, as in `{"embeddings.glove.path": "vectors.txt"}`.
        range: The lowest and the highest score of the labels' scale.
        holdout: The share of the pairs to hold out, if there is no `dev`. With 0, folds rank the models.
        precision: For yes and no: set the winner's threshold so that at least this share of its yeses are right.
        seed: Seeds the trainings and the search. By default it is 1, or that of the tuning which goes on.
        jobs: How many trials run at a time. By default, as many as fit; but an encoder's gets up to 16 cores.
        bundle: Copy all pretrained inputs into `out` too.
        overwrite: Replace a saved model at `out` that is not of this tuning.
        in_process: Run the trials one by one in this process, without Ray.
        **reading: How to read the pairs, such as `a_column`, `label_column` or `positive`.

    Returns:
        The winning model, a leaderboard of the systems, and a row for each trial.

    Raises:
        UserError: The pairs or the arguments have a mistake, or no model could be trained.
        KeyboardInterrupt: After Ctrl-C. `out` then holds the best model so far, and the same call goes on.
    """
    started = time.time()
    from mpsim.pipeline.core.validation import whole_number
    from mpsim.pipeline.sweep.signals import Interrupted
    from mpsim.pipeline.systems.registry import is_file_name
    from mpsim.pipeline.tuning.options import Options

    from .arguments import as_yaml_value, read_task_arguments, settings_of
    from .child import call_in_child, user_errors, without_child
    from .studies import callers_ray

    names = as_yaml_value(system, "system")
    with ExitStack() as stack:
        options = Options(
            started=started,
            minutes=minutes,
            out=Path(out).expanduser() if out else Path(stack.enter_context(tempfile.TemporaryDirectory()), "model"),
            systems=tuple(map(str, names if isinstance(names, list) else [names])),
            set=settings_of(set),
            objective=objective,
            precision=precision,
            seed=None if seed is None else whole_number(seed, "seed", 0),
            jobs=None if jobs is None else whole_number(jobs, "jobs", 1),
            bundle=bundle,
            overwrite=overwrite,
            in_process=in_process,
        )
        raw = read_task_arguments(pairs, labels, dev, test, range, holdout, reading)
        if in_process:
            stack.enter_context(without_child())
            stack.enter_context(user_errors())
        findings = call_in_child("mpsim.pipeline.tuning.run:run_tuning", options, raw, variables=callers_ray())
        if findings.signal:
            interrupt = Interrupted(findings.signal)
            interrupt.add_note(findings.summary)
            raise interrupt
        model = load(options.out, trust_code=any(map(is_file_name, options.systems)))
    model.folder = options.out if out else None
    return TuneResult(model, findings.leaderboard, findings.trials, findings.summary)
