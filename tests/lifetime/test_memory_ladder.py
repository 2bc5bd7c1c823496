"""Each way to make room, and the cache, on a fake device whose sizes are exact."""

import gc
import math
import time

import numpy as np
import pytest

import fftgc
from fake import PATIENCE, UNIT, Stream, assert_transforms, collector_off, fake_device, start, trap, until
from fftgc import memory
from fftgc.lifetime import allocator, collector


@pytest.fixture
def device():
    """Its limit holds transforms whose lengths add up to 100."""
    with fake_device(memory=100 * UNIT) as device, collector_off():
        yield device
        device.assert_empty()


@pytest.fixture
def collections(monkeypatch):
    """The generations collected, on a clock where each collection takes 0.01 s and nothing else any."""

    class Clock(list):
        now = 0.0

        def monotonic(self):
            return self.now

        perf_counter = monotonic

    def collect(generation=2):
        seen.append(generation)
        seen.now += 0.01
        return real(generation)

    seen, real = Clock(), gc.collect
    gc.freeze()
    monkeypatch.setattr(collector, "time", seen)
    monkeypatch.setattr(collector, "BIG_HEAP", math.inf)
    monkeypatch.setattr(gc, "collect", collect)
    yield seen
    gc.unfreeze()


def plan(device, n):
    return fftgc.plan_fft(device.signal(n))


def waiting(device):
    return sum(
        reservation.waiting_since < math.inf for reservation in list(device.allocator.store.reservations)
    )


@pytest.mark.parametrize(("n", "wanted"), [(40, []), (41, [1]), (80, [1]), (81, [1, 2])])
def test_the_thresholds(device, collections, n, wanted):
    plan(device, n)
    assert collections == wanted
    assert device.stats().collections == len(wanted)


def test_a_collection_releases_plans_in_cycles(device, collections):
    trap(plan(device, 30))
    kept = plan(device, 20)
    assert (device.stats().descriptors, device.stats().cached_bytes) == (1, 30 * UNIT)
    assert kept.workspace_bytes == 20 * UNIT


@pytest.mark.parametrize(("garbage", "least", "most"), [(True, 0.03, 0.05), (False, 0.01, 0.025)])
def test_collections_back_off_to_a_small_share_of_the_time(device, collections, garbage, least, most):
    kept = [plan(device, 85)]
    for _ in range(4000):
        if garbage:
            trap()
        collections.now += 0.02
        device.allocator.budget.collect_for(UNIT)
    assert least < 0.01 * len(collections) / collections.now <= most
    assert kept[0].workspace_bytes


def test_a_big_heap_rests_before_its_first_collection(device, collections, monkeypatch):
    monkeypatch.setattr(collector, "BIG_HEAP", 1000)
    monkeypatch.setattr(gc, "get_count", lambda: (5_000_000, 0, 0))
    plan(device, 50)
    assert collections == []
    collections.now += 60
    plan(device, 51)
    assert 1 in collections


def test_results_that_stay_alive_cause_few_collections(collections):
    with fake_device(memory=1 << 20) as device:
        x = device.signal((1024, 8))
        kept = [fftgc.fft(x, 1) for _ in range(256)]
        assert device.stats().allocated_bytes > len(kept) * x.nbytes
        assert 0 < collections.count(2) <= 2 * math.log2(len(kept))


def test_dead_results_stay_within_a_tenth_of_a_crowded_limit(collections):
    with fake_device(memory=2000 * UNIT) as device, collector_off():
        kept, x = plan(device, 1800), device.signal((1024, 8))
        assert 0.05 < x.nbytes / device.stats().limit < 0.1
        for _ in range(10):
            trap(fftgc.fft(x, 1))
            stats = device.stats()
            assert stats.allocated_bytes - stats.workspace_bytes <= stats.limit / 10
        assert kept.workspace_bytes == 1800 * UNIT


def test_the_cache_goes_before_live_plans_and_the_oldest_first(device):
    memory.set_cache_limit("100%", device.name)
    plans = [plan(device, 20), plan(device, 21)]
    for n in (22, 23, 22):
        assert_transforms(device.signal(n))
    plans.append(plan(device, 30))
    assert device.lengths() == [20, 21, 22, 30]
    assert_transforms(device.signal(20), plans[0])
    plans.append(plan(device, 40))
    assert device.lengths() == [20, 30, 40]
    assert device.stats().evictions == 3
    assert_transforms(device.signal(21), plans[1])


def test_the_default_cache_is_a_tenth_of_the_limit_or_the_newest_handle(device):
    for n in (2, 3, 4, 5):
        assert_transforms(device.signal(n))
    assert device.lengths() == [4, 5]
    assert_transforms(device.signal(70))
    assert device.lengths() == [70]
    memory.set_cache_limit("10%", device.name)
    assert device.lengths() == []


def test_the_cache_is_bounded_by_bytes_alone():
    with fake_device() as device:
        for _ in range(2):
            for batch in range(2, 1002):
                fftgc.fft(device.signal((batch, 2)), 1)
        assert device.stats().handles == device.stats().commits == 1000


def test_a_descriptor_owns_a_bounded_number_of_handles(device):
    memory.set_cache_limit(0, device.name)
    p = plan(device, 2)
    for _ in range(30):
        assert_transforms(device.signal(2, Stream(device)), p)
    assert device.stats().handles == device.stats().rooted_queues == 8


@pytest.mark.parametrize("bound", [0.25, 1.5])
def test_a_commit_settles_on_its_measured_size(device, bound):
    device.bound = bound
    plans = [plan(device, n) for n in (45, 46, 90)]
    stats = device.stats()
    assert stats.workspace_bytes == device.held() == plans[-1].workspace_bytes == 90 * UNIT
    assert stats.peak_workspace_bytes <= stats.limit


def test_a_commit_that_turns_out_too_large_is_destroyed_at_once(device):
    device.bound, device.busy = 0.5, True
    with pytest.raises(fftgc.OutOfMemoryError, match=f"needs {120 * UNIT} bytes"):
        plan(device, 120)
    assert device.held() == 0


def test_a_work_area_is_counted_only_during_the_call(device):
    device.work, seen = 2 * UNIT, []
    device.on("execute", lambda: seen.append(device.stats().workspace_bytes))
    p = plan(device, 10)
    assert_transforms(device.signal(10), p)
    assert seen == [p.workspace_bytes] == [memory.estimate(device.signal(10))] == [30 * UNIT]
    assert device.stats().workspace_bytes == 10 * UNIT
    with pytest.raises(fftgc.OutOfMemoryError):
        plan(device, 34)


def test_a_pool_is_trimmed_only_when_it_crowds_the_limit(device):
    device.pool = 60 * UNIT
    kept = [plan(device, 30)]
    assert device.pool
    kept.append(plan(device, 20))
    assert not device.pool


@pytest.mark.parametrize(("length", "trimmed"), [(2, False), (900, True)])
def test_collected_results_go_back_to_the_system_if_they_crowd_the_limit(collections, length, trimmed):
    with fake_device(memory=1000 * UNIT, keeps_freed=True) as device, collector_off():
        kept, x = plan(device, length), device.signal((1024, 8))
        for _ in range(10):
            trap(fftgc.fft(x, 1))
        assert collections
        assert ("trim" in device.calls) == trimmed
        assert kept.workspace_bytes == length * UNIT


@pytest.mark.parametrize("call", ["commit", "execute"])
def test_calls_wait_in_turn_for_the_room_that_another_holds(device, call):
    def request(n):
        return start(assert_transforms, device.signal(n))

    with device.stalled(call, lambda: assert_transforms(device.signal(60))):
        large = request(95)
        until(lambda: waiting(device) == 1)
        small = request(10)  # would fit now, and a stream of such would starve the large one
        until(lambda: waiting(device) == 2)
        assert device.lengths() == [60]
    large.result(PATIENCE)
    small.result(PATIENCE)
    assert [program.length for program in device.programs][:3] == [60, 95, 10]
    assert device.stats().peak_workspace_bytes <= 100 * UNIT


def test_a_plan_in_a_tight_loop_starves_nobody(device):
    x, p = device.signal(60), plan(device, 60)
    with device.stalled("execute", lambda: p * x):
        other = start(assert_transforms, device.signal(70))
        until(lambda: device.stats().evictions == 1)
        again = start(assert_transforms, x, p)
        until(lambda: waiting(device) == 2)
    other.result(PATIENCE)
    again.result(PATIENCE)


def test_reclaim_skips_a_running_handle(device):
    x, p = device.signal(60), plan(device, 60)
    with device.stalled("execute", lambda: assert_transforms(x, p)):
        assert memory.reclaim(device.name) == 0
        assert device.lengths() == [60]


def test_drain_waits_for_a_destroy_on_another_thread(device):
    memory.set_cache_limit(0, device.name)
    plan(device, 10)
    with device.stalled("destroy", device.allocator.tend):
        drained = start(lambda: (memory.drain(), device.stats().handles))
        time.sleep(0.02)  # gives a wrong drain the time to return
    assert drained.result(PATIENCE) == (None, 0)


def test_a_request_inside_a_call_is_refused_rather_than_left_waiting(device):
    def inside():
        assert_transforms(device.signal(30))
        with pytest.raises(fftgc.OutOfMemoryError):
            plan(device, 50)

    device.on("execute", inside)
    start(assert_transforms, device.signal(60)).result(PATIENCE)
    assert device.calls.count("execute") == 2


def test_a_finalizer_in_our_own_collection_may_wait_for_room(device, collections):
    class Planner:
        def __del__(self):
            made.append(plan(device, 70))

    made = []
    with device.stalled("execute", lambda: assert_transforms(device.signal(35))):
        trap(Planner())
        outer = start(plan, device, 10)
        until(lambda: waiting(device) == 1)
    outer.result(PATIENCE)
    assert [p.shape for p in made] == [(70,)]


def test_a_destroy_that_would_stall_waits_until_memory_is_needed(device):
    memory.set_cache_limit(0, device.name)
    device.busy = True
    assert_transforms(device.signal(30))
    device.allocator.tend()
    assert device.stats().workspace_bytes == device.held() == 30 * UNIT
    assert_transforms(device.signal(80))
    assert device.lengths() == [80]
    for _ in range(20):
        assert_transforms(device.signal(2))
        assert device.stats().handles <= allocator.MAX_RETIRED + 1
    device.busy = False
    device.allocator.tend()
    assert device.lengths() == []


def test_the_private_switch_turns_the_accounting_off(device):
    device.allocator.budget.switch_off()
    for n in range(90, 100):
        trap(plan(device, n))
    stats = device.stats()
    assert (stats.handles, stats.collections, stats.evictions) == (10, 0, 0)


@pytest.mark.parametrize("length", [2**31, 2**50])
def test_an_absurd_size_is_refused_before_any_vendor_call(device, length):
    x = np.broadcast_to(device.signal(1), (length,), subok=True)
    for call in (fftgc.plan_fft, fftgc.fft):
        with pytest.raises(fftgc.OutOfMemoryError):
            call(x)
    assert (device.calls, device.stats().collections) == ([], 0)
