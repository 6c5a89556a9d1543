"""What trials are given, and how many start, without Ray."""

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep.placement import Allocation, Node, Placement
from mpsim.pipeline.sweep.study import Resources

GB = 10**9


def node(cpus=8, gpus=0, memory=64):
    return Node("id", "host", Allocation(cpus, gpus, memory * GB))


def placement_of(nodes, jobs=None, *, weights=0, trials=200, forced=True, **wanted):
    return Placement(Resources(**wanted), nodes, weight_bytes=weights, gpu_trials=trials, jobs=jobs, forced=forced)


def fill(placement, uses_gpu, running=()):
    """Start such trials until there is no room, and return all that run."""
    running, allocation = list(running), placement.allocation(uses_gpu=uses_gpu)
    while placement.has_room(allocation, running):
        running.append(allocation)
    return running


def shares(running):
    return [allocation.gpus for allocation in running]


@pytest.mark.parametrize(
    ("placement", "count", "share"),
    [
        # Without GPUs, a node holds as many as its scarcest resource.
        (placement_of([node()]), 8, 0),
        (placement_of([node(), node(2)], cpus=3), 2, 0),
        (placement_of([node(memory=5)], weights=GB // 6), 2, 0),
        (placement_of([node(memory=5)], weights=50 * GB), 1, 0),
        (placement_of([node(memory=5)], 8, weights=50 * GB), 8, 0),
        (placement_of([node(), node(memory=8)], memory_gb=30), 2, 0),
        # GPUs are shared as far as the cores, the host's memory, the study's size and the cap allow.
        (placement_of([node(16, 1)]), 8, 0.125),
        (placement_of([node(4, 2)]), 4, 0.5),
        (placement_of([node(8, 1, memory=5)]), 2, 0.5),
        (placement_of([node(16, 2)], trials=4), 4, 0.5),
        (placement_of([node(16, 2)], trials=1), 2, 1),
        (placement_of([node(3, 1), node(64)]), 3, 0.3333),
        # `resources` and --jobs overrule that.
        (placement_of([node(gpus=2)], gpus=0), 8, 0),
        (placement_of([node(gpus=2)], gpus=0.4), 4, 0.4),
        (placement_of([node(16, 1)], 10), 10, 0.1),
        (placement_of([node(16, 2)], 4, forced=False), 4, 0.5),
    ],
)
def test_as_many_trials_start_as_fit(placement, count, share):
    assert shares(fill(placement, uses_gpu=True)) == [share] * count


def test_a_system_that_uses_no_gpu_takes_an_idle_core_unless_the_study_gives_it_one():
    placement = placement_of([node(10, 1)])
    assert shares(fill(placement, False, fill(placement, True))) == [0.125] * 8 + [0, 0]
    assert shares(fill(placement_of([node(), node(gpus=1)], gpus=1), False)) == [1]


@pytest.mark.parametrize(
    ("wanted", "remedy"), [({"cpus": 9}, "Lower"), ({"gpus": 0.5}, "take 'gpus' out"), ({"memory_gb": 65}, "Lower")]
)
def test_a_trial_that_no_single_node_fits_is_refused(wanted, remedy):
    with pytest.raises(UserError, match=rf"(?s)No node fits.*{remedy}.*host: 8 CPU, 64.0 GB"):
        placement_of([node(), node()], **wanted)


@pytest.mark.parametrize("wanted", [{}, {"gpus": 0.125}])
def test_the_share_doubles_until_a_trial_has_had_a_whole_gpu_and_then_falls_back(wanted):
    placement, tried = placement_of([node(8, 1)], **wanted), []
    placement.double_share("large", placement.allocation(uses_gpu=True))
    while not tried or placement.double_share("hopeless", tried[-1]):
        tried.append(placement.allocation(uses_gpu=True))
    assert shares(tried) == [0.25, 0.5, 1]
    assert placement.allocation(uses_gpu=True).gpus == 0.25


def test_a_larger_share_waits_for_the_smaller_ones_to_end():
    placement = placement_of([node(4, 1)])
    small = fill(placement, uses_gpu=True)
    placement.double_share("large", small[0])
    assert shares(fill(placement, True, small[:3])) == [0.25] * 3
    assert shares(fill(placement, True, small[:2])) == [0.25, 0.25, 0.5]


def test_trials_take_the_cores_once_the_last_gpu_has_left():
    placement = placement_of([node(2, 1), node(3)])
    placement.nodes = [node(3)]
    assert shares(fill(placement, uses_gpu=True)) == [0] * 3
