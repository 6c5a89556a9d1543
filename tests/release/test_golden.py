"""Every system still computes what its version did, under the same ids."""

import json

import pytest
from vouch import GOLDEN, RELEASE, Case, unpack_release

from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.systems import BUILT_IN

CASES = read_yaml(RELEASE / "cases.yaml")
EXPECTED = json.loads(GOLDEN.read_bytes())


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("released"))


def test_every_built_in_system_has_cases():
    assert {case["system"] for case in CASES.values()} >= set(BUILT_IN)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_its_golden_predictions(workspace, name):
    assert list(Case(workspace, CASES[name]).departures(EXPECTED[name])) == []


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * ("encoder" in str(case)))
        for name, case in CASES.items()
        if case["system"] in BUILT_IN
    ],
)
def test_a_case_has_its_golden_id(workspace, name):
    assert Case(workspace, CASES[name]).trial.id == EXPECTED[name]["trial_id"], "after an edit, run `make vouch`"
