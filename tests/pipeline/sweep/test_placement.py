"""The policy without Ray: whole studies are played through on a clock that jumps from one trial's end to the next."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import made_up
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scheduling import schedule_of

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep.placement.allocation import Node, Place
from mpsim.pipeline.sweep.placement.demands import Demands
from mpsim.pipeline.sweep.placement.policy import Booking, Policy, Undrawn
from mpsim.pipeline.sweep.study import Resources
from mpsim.pipeline.trial.result import TrialResult

GB = 10**9


@dataclass(eq=False)
class Demand:
    gpu_bytes: float | None = 0.5 * GB
    on_core: float = 50
    on_card: float = 10
    uses_gpu: bool = True
    most_per_card: int | None = None
    ran_out: bool = False
    system: str = "mpcnn"

    def seconds(self, *, on_gpu):
        return self.on_card if on_gpu else self.on_core


@dataclass
class Run:
    booking: Booking
    start: float
    end: float


def node(cpus=8, gpus=0, memory=64, card=16, name="host"):
    return Node(name, name, cpus, gpus, memory * GB, card * GB * bool(gpus))


def trials(count, **keys):
    return [Demand(**keys) for _ in range(count)]


def policy_of(nodes, jobs=None, weights=0, forced=True, timed=False, **wanted):
    return Policy(Resources(**wanted), weights, nodes, jobs, forced=forced, timed=timed)


def place_of(allocation, nodes, running):
    """Ray's part, written anew: the first node with room, and its fullest card. None if the policy has overbooked."""
    for each in nodes:
        there = [one for one in running if one.place.node == each.name]
        cpus, memory = (sum(getattr(one.allocation, key) for one in there) for key in ("cpus", "memory"))
        used = {str(n): sum(one.allocation.gpus for one in there if one.place.gpu == str(n)) for n in range(each.gpus)}
        cards = [card for card, share in used.items() if share + allocation.gpus < 1.00001]
        has_room = cpus + allocation.cpus <= each.cpus and memory + allocation.memory <= each.memory
        if has_room and each.id not in allocation.avoided and (cards or not allocation.gpus):
            return Place(each.name, max(cards, key=used.get) if allocation.gpus else None)
    return None


def play(policy, queue, undrawn=Undrawn()):  # noqa: B008
    queue, runs, now = list(queue), [], 0
    while queue:
        running = [replace(run.booking, seconds_left=run.end - now) for run in runs if run.end > now]
        if choice := policy.choose(queue, running, undrawn):
            demand, allocation = queue.pop(choice.position), choice.allocation
            place = place_of(allocation, policy.nodes, running)
            assert place
            runs.append(
                Run(Booking(demand, allocation, place), now, now + demand.seconds(on_gpu=bool(allocation.gpus)))
            )
        else:
            now = min(run.end for run in runs if run.end > now)
    return runs


def at_first(runs):
    return Counter(str(run.booking.place) for run in runs if run.start == 0)


def end_of(runs):
    return max(run.end for run in runs)


@pytest.mark.parametrize(
    ("policy", "queue", "first"),
    [
        # Without GPUs, a node holds as many as its scarcest resource.
        (policy_of([node()]), trials(9), {"host": 8}),
        (policy_of([node(), node(2, name="small")], cpus=3), trials(9), {"host": 2}),
        (policy_of([node(memory=5)], weights=GB // 6), trials(9), {"host": 2}),
        (policy_of([node(memory=5)], weights=50 * GB), trials(9), {"host": 1}),
        (policy_of([node(memory=5)], 8, weights=50 * GB), trials(9), {"host": 8}),
        (policy_of([node(), node(memory=8, name="small")], memory_gb=30), trials(9), {"host": 2}),
        # Cards are shared as far as their memory, the cores and the cap allow, and the rest of the cores work too.
        (policy_of([node(16, 1)]), trials(200), {"host GPU 0": 8, "host": 8}),
        (policy_of([node(16, 1, card=6)]), trials(200, gpu_bytes=GB), {"host GPU 0": 3, "host": 13}),
        (policy_of([node(4, 2)]), trials(200), {"host GPU 0": 2, "host GPU 1": 2}),
        (policy_of([node(16, 2)]), trials(4), {"host GPU 0": 2, "host GPU 1": 2}),
        (policy_of([node(2, 1)]), trials(200, gpu_bytes=None), {"host GPU 0": 1, "host": 1}),
        (policy_of([node(8, 1)]), trials(3, gpu_bytes=99 * GB), {"host GPU 0": 1}),
        (policy_of([node(16, 1)]), trials(100, on_core=300), {"host GPU 0": 8}),
        (policy_of([node(4, 1)]), trials(9, uses_gpu=False), {"host": 4}),
        (policy_of([node(4, 1)]), trials(9, uses_gpu=False) + trials(1), {"host GPU 0": 1, "host": 3}),
        (policy_of([node(4, 1, card=0)]), trials(9), {"host": 4}),
        (
            policy_of([node(8, 1, card=4, name="small"), node(8, 1, name="large")]),
            trials(20, gpu_bytes=GB),
            {"small GPU 0": 2, "large GPU 0": 8},
        ),
        (policy_of([node(8, 1, card=4, name="small"), node(8, 1)]), trials(2, gpu_bytes=9 * GB), {"host GPU 0": 1}),
        (policy_of([node(8, 1)], timed=True), trials(200), {"host GPU 0": 1}),
        # `resources` and --jobs overrule all that.
        (policy_of([node(gpus=2)], gpus=0), trials(200), {"host": 8}),
        (policy_of([node(name="other"), node(gpus=1)], gpus=1), trials(200, uses_gpu=False), {"host GPU 0": 1}),
        (policy_of([node(gpus=2)], gpus=0.4), trials(200), {"host GPU 0": 2, "host GPU 1": 2}),
        (policy_of([node(16, 1, card=1)], 10), trials(200), {"host GPU 0": 10}),
        (policy_of([node(16, 1)], 3), trials(200, uses_gpu=False), {"host": 3}),
        (policy_of([node(16, 2)], 4, forced=False), trials(200), {"host GPU 0": 2, "host GPU 1": 2}),
    ],
)
def test_the_first_trials_go_where_they_should(policy, queue, first):
    assert at_first(play(policy, queue)) == first


@pytest.mark.parametrize(
    ("wanted", "remedy"), [({"cpus": 9}, "Lower"), ({"gpus": 0.5}, "take 'gpus' out"), ({"memory_gb": 65}, "Lower")]
)
def test_a_trial_that_no_single_node_fits_is_refused(wanted, remedy):
    with pytest.raises(UserError, match=rf"(?s)No node fits.*{remedy}.*host: 8 CPU, 64.0 GB"):
        policy_of([node(), node()], **wanted)


@pytest.mark.parametrize("on_core", [15, 50, 300])
@pytest.mark.parametrize("count", [9, 40, 60, 150])
def test_idle_cores_never_make_a_study_end_later(count, on_core):
    with_cores, card_alone = (play(policy_of([node(n, 1)]), trials(count, on_core=on_core)) for n in (16, 8))
    assert end_of(with_cores) <= end_of(card_alone) == 10 * math.ceil(count / 8)
    assert end_of(with_cores) < end_of(card_alone) or count < 150 or on_core == 300


@pytest.mark.parametrize("speed_up", [3, 20, 50])
@pytest.mark.parametrize("count", [60, 600])
def test_nor_before_a_card_has_shown_how_fast_it_is(lab, outbox_only, count, speed_up):
    demands = Demands(schedule := schedule_of(lab, variants={"full": {}}))
    guessed = demands.of(schedule.queue[0])
    guess = Demand(on_core=guessed.seconds(on_gpu=False), on_card=guessed.seconds(on_gpu=True))
    on_cores = at_first(play(policy_of([node(16, 1)]), [replace(guess) for _ in range(count)]))["host"]
    assert on_cores == 0 or speed_up <= math.ceil((count - on_cores) / 8)  # in turns of the card
    assert (on_cores > 0) == (count == 600)


def test_cores_take_the_short_trials_and_count_on_what_a_search_will_draw():
    long, short = trials(40, on_core=3000, on_card=100), trials(4)
    runs = play(policy_of([node(16, 1)]), long + short)
    assert [run.booking.demand for run in runs if not run.booking.allocation.gpus] == short
    for undrawn, on_cores in [(Undrawn(100), 1), (Undrawn(10), 0), (Undrawn(math.inf, 600), 1), (Undrawn(100, 20), 0)]:
        assert at_first(play(policy_of([node(16, 1)]), trials(9), undrawn))["host"] == on_cores


def test_small_trials_do_not_starve_one_that_needs_a_whole_card():
    staggered = [Demand(on_card=3 + number % 7, on_core=1e6) for number in range(100)]
    whole = Demand(most_per_card=1, ran_out=True, on_core=1)
    runs = play(policy_of([node(16, 2)]), [*staggered[:16], whole, *staggered[16:]])
    (run,) = (run for run in runs if run.booking.demand is whole)
    assert (run.booking.allocation.gpus, run.start) == (1, 9)
    assert any(0 < other.start < run.start for other in runs)  # the other card goes on meanwhile


def test_a_trial_that_lacked_memory_gets_more_until_it_has_had_the_largest_card():
    policy = policy_of([node(8, 1, card=4, name="small"), node(8, 1, name="large")])
    (run,) = play(policy, [Demand(most_per_card=1, ran_out=True)])
    assert run.booking.place.node == "large"
    whole = run.booking.allocation
    assert [policy.more_to_give(whole, Place(name, "0")) for name in ("small", "large")] == [True, False]
    assert policy.more_to_give(replace(whole, gpus=0.5), Place("large", "0"))
    (run,) = play(policy_of([node(gpus=1)], gpus=0.25), [Demand(most_per_card=2, ran_out=True)])
    assert run.booking.allocation.gpus == 0.5


def test_an_idle_worker_is_reused_if_its_share_is_a_little_too_large():
    policy, small = policy_of([node(gpus=1)]), trials(20)
    for gigabytes, share in [(2, 0.2), (5, 0.125)]:
        idle = policy.choose(trials(20, gpu_bytes=gigabytes * GB), [], Undrawn()).allocation
        assert policy.choose(small, [], Undrawn(), idle).allocation.gpus == share


@given(
    st.lists(
        st.tuples(st.integers(1, 12), st.integers(0, 3), st.integers(2, 40), st.sampled_from([0, 4, 16])),
        min_size=1,
        max_size=3,
    ),
    st.lists(
        st.builds(
            Demand,
            st.sampled_from([None, 0, GB, 3 * GB, 30 * GB]),
            st.integers(1, 99),
            st.integers(1, 9),
            st.booleans(),
        ),
        max_size=40,
    ),
)
def test_nothing_is_overbooked(machines, queue):
    """`play` checks the cores, the host's memory and the shares. This adds the bytes on each card."""
    nodes = {str(number): node(*each, name=str(number)) for number, each in enumerate(machines)}
    runs = play(policy_of(list(nodes.values())), queue)
    assert len(runs) == len(queue)
    for run in (run for run in runs if run.booking.allocation.gpus):
        place = run.booking.place
        beside = [each.booking for each in runs if each.booking.place == place and each.start <= run.start < each.end]
        assert run.booking.demand.uses_gpu
        assert nodes[place.node].gpu_memory
        if len(beside) > 1:
            assert all(each.allocation.gpu_bytes >= each.demand.gpu_bytes for each in beside)
            assert sum(each.allocation.gpu_bytes + 0.6 * GB for each in beside) <= nodes[place.node].gpu_memory + 1


def test_the_choice_is_told_in_one_line():
    queue = [*trials(20), Demand(gpu_bytes=3 * GB), Demand(uses_gpu=False, system="aligner")]
    assert policy_of([node(32, 2, 256)]).describe(queue, Undrawn(), "this machine") == (
        "Running up to 32 at a time on this machine: 3 to 8 to a GPU on 2 GPUs, and more on idle cores unless the "
        "study would end later. No GPU for aligner, which can't use one."
    )
    for policy, each in [(policy_of([node(4)]), "1 CPU"), (policy_of([node(gpus=1)], gpus=0.25), "1 CPU, 0.25 GPU")]:
        assert policy.describe(queue, Undrawn(), "here") == f"Running 4 at a time on here, each with {each}, 1.0 GB."


def test_demands_follow_the_system_its_settings_and_the_data(lab, outbox_only):
    variants = {name: {"system": name} for name in ("cosine", "aligner", "doc2vec_mlp", "twin_rnn")}
    variants |= {"full": {}, "wide": {"set": {"mpcnn.max_window": 6}}, "batch": {"set": {"train.batch_size": 128}}}
    demands = Demands(schedule := schedule_of(lab, variants=variants, tasks=["sick", "msrvid"]))
    found = {(job.trial.task, job.variant): demands.of(job) for job in schedule.queue}
    assert {name for (_, name), each in found.items() if not each.uses_gpu} == {"cosine", "aligner", "doc2vec_mlp"}
    full = found["sick", "full"]
    assert found["msrvid", "full"].gpu_bytes < full.gpu_bytes < found["sick", "batch"].gpu_bytes
    assert full.gpu_bytes < found["sick", "wide"].gpu_bytes

    demands.double_share(found["sick", "batch"].job, 8)
    assert {key: each.most_per_card for key, each in found.items() if each.most_per_card} == {
        ("sick", "batch"): 4,
        ("sick", "wide"): 4,
    }
    demands.forget(found["sick", "batch"].job)
    assert not any(each.most_per_card or each.ran_out for each in found.values())


def test_measured_times_replace_the_prior(lab, outbox_only):
    demands = Demands(schedule := schedule_of(lab, variants={"full": {}}, seeds=[1, 2, 3]))
    last = demands.of(schedule.queue[-1])
    assert last.seconds(on_gpu=False) == pytest.approx(50 * last.seconds(on_gpu=True))
    for device, seconds, expected in [("cuda (Card)", 20, [100, 20]), ("cpu", 30, [30, 20])]:
        job, record = schedule.start_next(), made_up.record()
        result = TrialResult(outcome="finished", seconds=seconds)
        where = record.provenance.model_copy(update={"device": device})
        schedule.complete(job, record.model_copy(update={"trial": job.trial, "result": result, "provenance": where}))
        assert [last.seconds(on_gpu=False), last.seconds(on_gpu=True)] == pytest.approx(expected)
