"""What a study `requires` of params.yaml: settings of earlier stages, which a study can't change itself."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.workspace.params import Params


def check_requirements(required: Mapping[str, Any], params: Params, where: str) -> None:
    if unmet := "".join(f"\n  {gap}" for gap in _unmet(required, params, where)):
        raise UserError(
            f"{where} requires other settings in params.yaml:{unmet}\n"
            "Change them (see docs/data.md), run `dvc repro embeddings`, and run this again."
        )


def _unmet(required: Mapping[str, Any], params: Params, where: str) -> Iterator[str]:
    actual = flatten(params.model_dump(mode="json"))
    tables = {f"embeddings.{name}": table for name, table in params.embeddings}
    for key, wanted in flatten(required).items():
        if key in tables and wanted == "file":
            if not (tables[key].own_file or actual.get(f"{key}.url")):
                yield f"{key} must name a file by path or url, and uses the built-in source"
        elif key not in actual:
            raise UserError(f"{where}: requires: params.yaml has no setting '{key}'. {suggestion(key, actual)}")
        elif actual[key] != wanted:
            yield f"{key} must be {json.dumps(wanted, default=str)}, and is {json.dumps(actual[key])}"
