"""Everything around the models: data, embeddings, sweeps, records, reports and trained models."""

from typing import TYPE_CHECKING

from .core.errors import UserError

__all__ = ["UserError", "load"]  # also in `mpsim` itself, where new code takes them from

if TYPE_CHECKING:
    from .api.models import load
else:

    def __getattr__(name: str) -> object:
        if name != "load":
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        from .api.models import load

        return load
