"""A saved model as an MLflow model. Logged models name this module as their loader, so it must stay where it is."""

from typing import Any

from mpsim.pipeline.api.models import load
from mpsim.pipeline.core.errors import MemoryShortageError, UserError
from mpsim.pipeline.trained.mlflow_log import COLUMNS, OUTPUT, TEXT


class _Served:
    """A saved model behind the `predict` method that MLflow calls."""

    def __init__(self, folder: str) -> None:
        self._model = load(folder, trust_code=True)  # `mpsim log` asked, and any MLflow model may run code

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """MLflow has checked the input against the signature, and made a data frame of it."""
        from mlflow.exceptions import MlflowException
        from mlflow.protos.databricks_pb2 import TEMPORARILY_UNAVAILABLE

        try:
            if params and params.get(OUTPUT, "scores") != "scores":
                return self._vectors(model_input, params[OUTPUT])
            pairs = model_input[self._columns(model_input)]
            return (self._model.classify if self._model.classes else self._model.score)(pairs)
        except MemoryShortageError as error:  # the server's fault, not the request's
            raise MlflowException(str(error), TEMPORARILY_UNAVAILABLE) from None
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _vectors(self, frame: Any, output: str) -> Any:
        if output not in ("vectors", "query_vectors"):
            raise UserError(f"The parameter '{OUTPUT}' must be scores, vectors or query_vectors, not {output!r}.")
        if TEXT not in frame.columns or frame[TEXT].isna().any():
            raise UserError(f"For vectors, give each record the field '{TEXT}'.")
        return self._model.encode(frame[TEXT], queries=output == "query_vectors")

    def _columns(self, frame: Any) -> list[str]:
        """Those of the training if the request has them, and else `a` and `b`."""
        choices = [list(dict.fromkeys(names)) for names in (self._model.sides, COLUMNS) if names]
        for names in choices:
            if set(names) <= set(frame.columns) and frame[names].notna().all(axis=None):
                return names
        wanted = ", or ".join(" and ".join(map(repr, names)) for names in choices)
        raise UserError(f"A record lacks a sentence. Give each the fields {wanted}; or set '{OUTPUT}' to vectors.")


def _load_pyfunc(folder: str) -> _Served:
    return _Served(folder)
