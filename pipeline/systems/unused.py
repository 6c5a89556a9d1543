"""Find the settings that a user has given and that the chosen system ignores."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mpsim.pipeline.core.validation import flatten, merge

from . import BUILT_IN
from .registry import SystemSpec, find_system


def foreign_sections(system: SystemSpec) -> dict[str, SystemSpec]:
    """The sections of settings that this system doesn't read, each with a built-in system that does."""
    others = map(find_system, BUILT_IN)
    return {section: other for other in others for section in other.sections if section not in system.sections}


def unused_settings(
    system: SystemSpec, given: Mapping[str, Any], trials: Sequence[Mapping[str, Any]], called: str
) -> Iterator[str]:
    """A sentence on each of the `given` settings that has no effect on any of these `trials`' resolved settings.

    `called` is what the user would call the system.
    """
    sections = merge(given)
    for section in sorted(sections.keys() & foreign_sections(system)):
        keys = ", ".join(flatten({section: sections[section]})) or section
        reads = " and ".join(system.sections) or "its pairs"
        yield f"{section} has no effect: {called} reads only {reads}, and ignores {keys}."
    reasons = [system.build(settings).unused_settings() for settings in trials]
    for key in flatten(sections):
        if reasons and all(key in each for each in reasons):
            yield f"{key} has no effect: {called} {reasons[0][key]}."
