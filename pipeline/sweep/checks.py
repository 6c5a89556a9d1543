"""Checks of a study against params.yaml and its tasks. Each raises UserError, with `where` to name the study."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import MAJORITY, METRICS
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.ranking import COSTS
from mpsim.pipeline.systems.guard import Guard
from mpsim.pipeline.systems.interface import Runtime, System, is_built_in
from mpsim.pipeline.systems.network_system import NetworkSystem
from mpsim.pipeline.systems.user_errors import blaming_user_code
from mpsim.pipeline.workspace.params import ALL_TASKS, Params

from .study import MOST_TRIALS, Study


def check_study(study: Study, tasks: Sequence[str], params: Params, where: str) -> None:
    """Check what the study requires of params.yaml, and the names of the `tasks` that it runs and of its objectives."""
    unmet = "".join(f"\n  {line}" for line in _unmet_requirements(study, params, where))
    if unmet:
        raise UserError(
            f"{where} requires other settings in params.yaml:{unmet}\n"
            "Change them (see docs/data.md). Then make again what was prepared with the old ones, by "
            "`mpsim preprocess TASK` and `mpsim embed TABLE`, and run this again."
        )

    known = params.known_tasks
    for name in tasks:
        if name not in known:
            raise UserError(f"{where}: tasks: params.yaml has no task '{name}'. {suggestion(name, known)}")
    for key, names, others in (("seeds", study.task_seeds, [ALL_TASKS]), ("by_task", study.by_task, [])):
        for name in names:
            if name not in known and name not in CORPORA:  # tables.yaml must run without the paper's tasks
                hint = suggestion(name, [*others, *known])
                raise UserError(f"{where}: {key}: params.yaml has no task '{name}'. {hint}")
    labelled = [*(study.factors or ()), *(study.variants or ()), *known]
    for name in study.labels:
        if name not in labelled and name not in CORPORA:
            raise UserError(f"{where}: labels: '{name}' is no variant, factor or task. {suggestion(name, labelled)}")
    if not study.variants and len(tasks) > 1:
        raise UserError(f"{where}: a {study.kind} tunes one task. Name it, as in 'tasks: [{tasks[0]}]'.")

    first, second = study.objective, study.second_objective
    if first and first not in METRICS:
        raise UserError(f"{where}: objective: there is no metric '{first}'. {suggestion(first, METRICS)}")
    if second is not None and second not in (*COSTS, *METRICS):
        hint = suggestion(second, [*COSTS, *METRICS])
        raise UserError(f"{where}: second_objective: there is no cost or metric '{second}'. {hint}")


def check_size_limit(study: Study, tasks: Sequence[str], params: Params, points: float, where: str) -> None:
    """Refuse too many trials. `tasks` has a task once for each variant on it, and `points` is the size of the space."""
    count = sum(len(study.seeds_on(task)) for task in tasks)
    if study.factors and study.folds:
        count += study.trials_per_point * sum(not declares_dev(task, params) for task in tasks)
    if not study.variants:
        drawn = study.budget.trials or len(study.start) or 1  # a search by the clock draws at least one point
        count += int(min(points, MOST_TRIALS + 1 if study.grid else drawn)) * study.trials_per_point
    subject = f"{where}: this {'study' if study.variants else study.kind}"
    if count > MOST_TRIALS:
        raise UserError(f"{subject} has over {MOST_TRIALS:,} trials, the most that any may have. Make it smaller.")
    if count > study.max_trials:
        raise UserError(
            f"{subject} has {count:,} trials, over the limit of {study.max_trials:,}. "
            f"Make it smaller, or raise the limit with 'max_trials: {count}'."
        )


def declares_dev(task: str, params: Params) -> bool:
    """Whether a task has dev pairs, as far as params.yaml tells."""
    declared = params.known_tasks[task]
    return bool(declared.dev or declared.holdout)


def check_judging(study: Study, tasks: Mapping[str, Task], where: str, *, all_tasks: bool) -> None:
    """Refuse variants whose tasks lack the metric to judge by, or the pairs for the folds."""
    offered = dict.fromkeys(name for task in tasks.values() for name in kind_of(task.target).metric_names)
    if all_tasks and study.metric and not offered.keys() & study.metric:
        hint = suggestion(study.metric[0], offered.keys() - {MAJORITY})
        raise UserError(f"{where}: metric: no task of this study has '{study.metric[0]}'. {hint}")
    for task in tasks.values():
        if task.dev is None:
            _check_folds(study, task, where)


def check_networks(combinations: Iterable[tuple[str, System, Task]]) -> None:
    """Refuse a combination of factors whose network can't be built. If none can, the cause may be the lack of a GPU."""
    faults = {where: _network_fault(system, task) for where, system, task in combinations}
    for where, fault in faults.items():
        if fault and not all(faults.values()):
            raise UserError(f"{where}: the network can't be built. {fault}")


def _network_fault(system: System, task: Task) -> str | None:
    """Why a user's network can't be built on the CPU, if it can't. A built-in system's settings tell that."""
    if is_built_in(type(system)) or not isinstance(system, NetworkSystem):
        return None
    import torch

    guard = Guard(system, task.target, Runtime(), seed=0)
    try:
        with blaming_user_code():
            guard.call(system.network, system.inputs().dim(task.tables), task.target, torch.device("cpu"))
    except UserError as error:
        return str(error)
    return None


def check_held_out(study: Study, task: str, has_dev: bool, where: str) -> None:
    if study.folds is None and not has_dev:
        raise UserError(f"{where}: {task} has no dev pairs to rank by. Add 'folds: 5'.")


def check_ranking(study: Study, task: Task, where: str) -> None:
    """Refuse a grid or a search whose task lacks the metrics or the pairs to rank by."""
    kind = kind_of(task.target)
    first, second = study.objective or kind.headline, study.second_objective
    if first not in kind.metric_names:
        hint = suggestion(first, kind.metric_names)
        raise UserError(f"{where}: objective: {task.name} has no metric '{first}'. {hint}")
    others = [name for name in (*COSTS, *kind.metric_names) if name != first]
    if second is not None and second not in others:
        raise UserError(
            f"{where}: second_objective: '{second}' is no cost, and no metric of {task.name} besides the objective. "
            f"Use one of {', '.join(others)}."
        )
    check_held_out(study, task.name, task.dev is not None, where)
    _check_folds(study, task, where)


def _check_folds(study: Study, task: Task, where: str) -> None:
    if study.folds and 2 * study.folds > len(task.train):
        raise UserError(f"{where}: folds: {len(task.train)} pairs are too few for {study.folds} folds. Use fewer.")


def _unmet_requirements(study: Study, params: Params, where: str) -> Iterator[str]:
    actual = flatten(params.model_dump(mode="json"))
    tables = {f"embeddings.{name}": table for name, table in params.embeddings}
    for key, wanted in flatten(study.requires).items():
        if key in tables and wanted == "file":
            if not (tables[key].own_file or actual.get(f"{key}.url")):
                yield f"{key} must name a file by path or url, and uses the built-in source"
        elif key not in actual:
            raise UserError(f"{where}: requires: params.yaml has no setting '{key}'. {suggestion(key, actual)}")
        elif actual[key] != wanted:
            yield f"{key} must be {json.dumps(wanted, default=str)}, and is {json.dumps(actual[key])}"
