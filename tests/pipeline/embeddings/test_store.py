import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.embeddings.table import EmbeddingTable, load_table, save_table

TABLE = EmbeddingTable(
    {"NN": 1, "NNS": 1, "é": 4999}, np.arange(15000, dtype=np.float32).reshape(-1, 3), "toy tags", "tag"
)


def test_a_table_comes_back_memory_mapped_from_plain_safetensors(tmp_path):
    save_table(TABLE, tmp_path)
    loaded = load_table(tmp_path)
    assert (loaded.digest, loaded.source) == (TABLE.digest, TABLE.source)
    assert isinstance(loaded.vectors, np.memmap)
    assert np.array_equal(load_file(tmp_path / "vectors.safetensors")["vectors"], TABLE.vectors)


def test_an_empty_table_keeps_its_width(tmp_path):
    save_table(TABLE.subset([]), tmp_path)
    assert load_table(tmp_path).lookup(["unknown"]).shape == (1, 3)


@pytest.mark.parametrize("name", ["table.json", "vectors.safetensors"])
def test_a_cut_off_or_missing_file_is_named(tmp_path, name):
    save_table(TABLE, tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-4])
    with pytest.raises(UserError, match=f"{name}.*damaged"):
        load_table(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(UserError, match=f"{name}.*missing"):
        load_table(tmp_path)


@pytest.mark.parametrize(("edit", "message"), [({"format": 2}, "newer mpsim"), ({"rows": [0, 1, 5000]}, "not fit")])
def test_an_index_that_cannot_be_used_is_refused(tmp_path, edit, message):
    save_table(TABLE, tmp_path)
    index = tmp_path / "table.json"
    index.write_text(json.dumps(json.loads(index.read_bytes()) | edit))
    with pytest.raises(UserError, match=message):
        load_table(tmp_path)
