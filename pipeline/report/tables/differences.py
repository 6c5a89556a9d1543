"""What each variant or factor of a study changes, as its trials recorded it."""

from collections import defaultdict
from collections.abc import Iterator

from mpsim.pipeline.core.text import setting_text
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.trial.manifest import factors_in

from ..results import ReportedStudy


def variant_differences(study: ReportedStudy) -> dict[str, list[str]]:
    """By variant, its system if that is not the baseline's, and its settings as `key = value`.

    A variant is left out if it has no record, or its baseline has none.
    """
    found: dict[str, dict[str, dict[str, None]]] = defaultdict(dict)
    for task in study.tasks:
        for variant, differences in _on_task(study, task):
            values = found[variant]
            for key, value in differences.items():
                values.setdefault(key, {})[value] = None  # tasks may differ in a setting that follows from another
    return {
        variant: [(f"{key} = " if key else "") + " or ".join(each) for key, each in values.items()]
        for variant, values in found.items()
    }


def factor_differences(study: ReportedStudy) -> dict[str, list[str]]:
    """By factor, the differences that all its combinations share."""
    shared: dict[str, list[str]] = {}
    for variant, differences in variant_differences(study).items():
        for factor in factors_in(variant):
            shared[factor] = [each for each in shared.get(factor, differences) if each in differences]
    return {factor: shared[factor] for factor in study.manifest.factors if shared.get(factor)}


def _on_task(study: ReportedStudy, task: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each variant's differences from the first one of its system, by key. The system has the empty key."""
    if not study.baseline(task).records:
        return
    baseline = study.baseline(task).records[0].trial
    firsts = {baseline.system: flatten(baseline.settings)}
    for variant in study.variants(task):
        for record in study.select(task, variant).records[:1]:
            system, settings = record.trial.system, flatten(record.trial.settings)
            first = firsts.setdefault(system, settings)
            changed = {key: _text(value) for key, value in settings.items() if first.get(key, ...) != value}
            yield variant, ({} if system == baseline.system else {"": system}) | changed


def _text(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else setting_text(value)
