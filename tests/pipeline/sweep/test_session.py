import sys
from types import SimpleNamespace

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep.ray import session


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "192.0.2.7"])
def test_a_local_ray_that_is_not_on_loopback_is_refused(address, monkeypatch, tmp_path):
    ray = SimpleNamespace(__version__="9.0", init=lambda **_: None, nodes=lambda: [{"NodeManagerAddress": address}])
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setitem(sys.modules, "ray._private", SimpleNamespace(node=SimpleNamespace(Node=object)))
    try:
        session._start(tmp_path, 1, [])
        refusal = ""
    except UserError as error:
        refusal = str(error)
    assert (f"Ray 9.0 listens on {address}, where other machines" in refusal) == (address == "192.0.2.7")
