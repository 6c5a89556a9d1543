import pytest

from mpsim.pipeline.sweep.placement.allocation import Allocation
from mpsim.pipeline.sweep.ray.reuse import START_SECONDS, WorkerReuse

CORE, CARD = Allocation(1, 0, 0), Allocation(1, 0.5, 0)


@pytest.mark.parametrize("ended", [CORE, CARD])
def test_a_worker_is_kept_until_a_new_process_has_started(ended):
    (reuse := WorkerReuse(lambda: 0)).requested("new", CARD)
    assert not reuse.release("ended", ended)
    reuse.settled("new")
    assert reuse.release("ended", ended)
    assert reuse.idle == ended


def test_workers_of_one_allocation_do_not_wait_for_one_another():
    reuse = WorkerReuse(lambda: 0)
    assert reuse.release("first", CORE)
    reuse.requested("next", CORE)
    assert not reuse.release("on a card", CARD)
    assert reuse.release("second", CORE)


def test_on_a_cluster_that_others_fill_a_worker_waits_only_once():
    now = 0
    (reuse := WorkerReuse(lambda: now)).requested("no room", CORE)
    assert not reuse.release("first", CORE)
    now = START_SECONDS + 1
    assert reuse.release("first", CORE)
    reuse.settled("no room")
    for name in ("next", "no room again"):
        reuse.requested(name, CORE)
    assert reuse.release("second", CORE)
