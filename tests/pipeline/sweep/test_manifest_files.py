"""Whatever reads manifests finds a part's and an exported one too, whatever the study's name."""

import pytest
from scheduling import RATES, schedule_of, work

from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.sweep.manifests import manifest_files
from mpsim.pipeline.sweep.optuna_db import search_manifests

SEARCH = {"name": "my search", "search": RATES, "budget": {"trials": 6}, "sampler": "random", "seeds": []}


@pytest.mark.usefixtures("outbox_only")
def test_a_search_keeps_the_order_of_its_points_with_any_one_manifest(lab):
    work(schedule := schedule_of(lab, **SEARCH))
    drawn = [candidate.point for candidate in schedule.candidates]
    (lab.workspace.journals / "my search.json").unlink()
    assert schedule_of(lab, **SEARCH).search.points != drawn
    for file in manifest_files(lab.workspace, "my search"):
        write_text(file, schedule.manifest().model_dump_json())
        assert schedule_of(lab, **SEARCH).search.points == drawn
        assert search_manifests(lab.workspace) == [schedule.manifest()]
        file.unlink()
