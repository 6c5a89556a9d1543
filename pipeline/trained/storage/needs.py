"""What a saved model reads besides its own weights."""

from typing import Any

from mpsim.pipeline.embeddings.build import TAGGED
from mpsim.pipeline.systems import find_system
from mpsim.pipeline.systems.interface import Needs


def scoring_needs(system: str, settings: dict[str, Any]) -> Needs:
    """A system that reads less to score than to learn, as a fine-tuned encoder does, says so in `scoring_needs`."""
    found = find_system(system)
    needs: Needs = getattr(found, "scoring_needs", found.needs)(found.Settings.model_validate(settings))
    return needs


def needs_tagger(needs: Needs) -> bool:
    return needs.parse or not TAGGED.isdisjoint(needs.tables)
