"""Several devices, short-lived queues, captured graphs and the reaper, on fake devices."""

import contextlib
import dataclasses
import gc
import threading
import time
import weakref

import numpy as np
import pytest

import fftgc
from fake import (
    UNIT,
    Adapter,
    Backend,
    Program,
    Stream,
    assert_nothing_held,
    assert_transforms,
    fake_device,
    start,
    trap,
    until,
)
from fftgc import memory
from fftgc.lifetime import allocator, trimmer
from fftgc_portable.rules import RULES, Library
from support import assert_close


@pytest.fixture
def device():
    with fake_device(memory=100 * UNIT) as device:
        yield device
        device.assert_empty()


@pytest.fixture
def other(device):
    with fake_device(memory=200 * UNIT) as other:
        yield other
        other.assert_empty()


@contextlib.contextmanager
def capturing(stream):
    stream.capture = object()
    try:
        yield
    finally:
        stream.capture = None


def test_the_same_problem_has_a_handle_on_each_device(device, other):
    other.stream.scope = device.stream.scope  # so that only the device tells them apart
    for each in (device, other, device, other):
        assert_transforms(each.signal(16))
    for each in (device, other):
        assert (each.stats().commits, each.calls.count("execute")) == (1, 2)


def test_each_device_has_its_own_budget(device, other):
    kept = fftgc.plan_fft(device.signal(90))
    assert_transforms(other.signal(190))
    with pytest.raises(fftgc.OutOfMemoryError, match=device.name):
        fftgc.fft(device.signal(210))
    memory.set_limit("25%", other.signal(1))
    memory.reclaim(other.name)
    assert (device.stats().limit, other.stats().limit) == (100 * UNIT, 50 * UNIT)
    assert (kept.device, device.lengths(), other.lengths()) == (device.name, [90], [])


def test_drain_covers_every_device(device, other):
    for each in (device, other):
        fftgc.plan_fft(each.signal(4))
        assert each.stats().pending == 1
    memory.drain()
    assert (device.stats().cached_bytes, other.stats().cached_bytes) == (4 * UNIT, 4 * UNIT)


def test_an_array_on_another_device_is_a_type_error(device, other):
    p = fftgc.plan_fft(device.signal(16))
    with pytest.raises(TypeError, match=f"{device.name}.*{other.name}"):
        p * other.signal(16)
    with pytest.raises(TypeError, match=f"{device.name}.*{other.name}"):
        p(device.signal(16), out=other.signal(16))
    assert "execute" not in device.calls + other.calls


def test_a_queue_that_dies_with_its_plan_is_rooted_until_the_destroy(device):
    def make():
        stream = Stream(device)
        trap(stream, fftgc.plan_fft(device.signal(8, stream)), threading.current_thread())
        return weakref.ref(stream)

    memory.set_cache_limit(0, device.name)
    stream = start(make).result()
    gc.collect()
    assert device.stats().rooted_queues == 1
    memory.drain()
    assert (device.misuses, device.programs.pop().destroys) == ([], 1)
    until(lambda: gc.collect() is not None and stream() is None)


def test_short_lived_queues_never_get_each_others_handles(device):
    for _ in range(1000):
        assert_transforms(device.signal(2, Stream(device)))
    assert device.stats().commits == 1000
    assert device.stats().rooted_queues == 5


@pytest.mark.parametrize("release", ["close", "reclaim"])
def test_a_captured_call_keeps_its_handle_and_work_area(device, release):
    device.work = UNIT
    memory.set_cache_limit(0, device.name)
    x = device.signal(20)
    p = fftgc.plan_fft(x)
    with capturing(x.stream):
        p * x
        p * x
    [reservation] = device.allocator.store.reservations
    [area] = (weakref.ref(array) for array in reservation.buffers.values() if array is not None)
    if release == "reclaim":
        del p
    assert_transforms(device.signal(30))
    with pytest.raises(fftgc.OutOfMemoryError, match=r"captured graphs 39\.1 KiB"):
        fftgc.fft(device.signal(31))
    assert (device.lengths(), device.stats().workspace_bytes) == ([20], 40 * UNIT)
    assert area() is not None
    p.close() if release == "close" else memory.reclaim(device.name)
    assert_nothing_held(device.stats())
    assert area() is None


def test_closing_a_sibling_leaves_a_captured_call_alone(device):
    memory.set_cache_limit(0, device.name)
    x = device.signal(20)
    p = fftgc.plan_fft(x)
    with capturing(x.stream):
        p * x
    p.inv.close()
    del p
    memory.drain()
    assert device.lengths() == [20]


def test_a_graph_keeps_every_array_that_fftgc_allocated_for_it(device, monkeypatch):
    device.work = 8  # so that every call has a work area
    x, y = device.put(np.ones(8)), device.signal(5)
    plans = fftgc.plan_fft(x), fftgc.plan_rfft(x).H
    plans[0] * x, plans[1] * y
    made, empty = [], Adapter.empty

    def watched(*args):
        array = empty(*args)
        made.append(weakref.ref(array))
        return array

    monkeypatch.setattr(Adapter, "empty", watched)
    with capturing(x.stream):
        plans[0](x.astype(complex), out=device.signal(8))
        results = plans[0] * x.astype(complex), plans[1] * y
    assert len(made) > len(results) and all(alive() is not None for alive in made)


def test_a_filter_copies_no_response_during_a_capture(device):
    x = device.signal(8)
    f = fftgc.plan_filter(x, np.ones(8))
    with capturing(x.stream):
        for call in (lambda: f.H * x, lambda: fftgc.plan_filter(x, np.ones(8))):
            with pytest.raises(fftgc.FFTError, match="Plan first"):
                call()


def test_a_loan_on_a_new_stream_trims_what_the_pool_keeps_for_the_others(device):
    device.work = UNIT
    x = device.signal(10)
    p = fftgc.plan_fft(x)
    p * x
    device.pool = 200 * UNIT
    p * x
    assert device.pool
    x.stream.stream = 1
    p * x
    assert not device.pool


def test_a_schedule_that_fits_one_direction_gives_way_to_one_that_fits_the_other(device, monkeypatch):
    class Lopsided(Library):
        name = "cheap, but needs too much on the way back"

        def trips(self, core, workload):
            return 1.0

    def needs(program, schedule):
        [core] = schedule.cores()
        return 200 * UNIT * (core.backward and core.solver == Lopsided.name), 0

    monkeypatch.setattr(Backend, "rules", dataclasses.replace(RULES, solvers=(Library(), Lopsided())))
    monkeypatch.setattr(Program, "needs", needs)
    x = device.signal(10)
    assert_close(np.asarray(fftgc.ifft(fftgc.fft(x))), np.asarray(x))
    assert device.stats().commits == 2


def test_a_commit_that_outgrows_what_graphs_leave_is_refused(device):
    x = device.signal(40)
    p = fftgc.plan_fft(x)
    with capturing(x.stream):
        p * x
    device.bound = 0.5
    with pytest.raises(fftgc.OutOfMemoryError):
        fftgc.fft(device.signal(70))


def test_a_capture_commits_and_destroys_nothing(device):
    memory.set_cache_limit(0, device.name)
    x = device.signal(20)
    p = fftgc.plan_fft(x)
    fftgc.plan_fft(device.signal(10))
    device.calls.clear()
    with capturing(x.stream):
        p * x
        with pytest.raises(fftgc.FFTError, match="Plan first"):
            fftgc.fft(device.signal(12))
    assert set(device.calls) == {"allocate", "execute"}


def test_the_reaper_is_one_daemon_that_survives_a_failed_destroy(caplog):
    with fake_device(reaped=True) as device:
        memory.set_cache_limit(0, device.name)
        device.fail("destroy", fftgc.BackendError("destroy", 7))
        for n in (8, 9):
            fftgc.plan_fft(device.signal(n))
            until(lambda: device.stats().handles == 0)
        assert [program.destroyer for program in device.programs] == ["fftgc-reaper"] * 2
        assert "destroy failed with status 7" in caplog.text
        assert [thread.daemon for thread in threading.enumerate() if thread.name == "fftgc-reaper"] == [True]


def test_a_lower_limit_waits_for_a_destroy_that_the_reaper_has_begun():
    with fake_device(reaped=True) as device:
        memory.set_cache_limit(0, device.name)
        device.hook = lambda call: call == "destroy" and time.sleep(0.2)
        fftgc.plan_fft(device.signal(8))
        until(lambda: "destroy" in device.calls)
        with memory.limit(1, device.name):
            assert device.stats().workspace_bytes == device.stats().peak_workspace_bytes == 0


def test_only_the_reaper_waits_for_a_device_that_a_destroy_stalls(device):
    device.stalls = True
    memory.set_cache_limit(0, device.name)
    fftgc.plan_fft(device.signal(8)).close()
    assert_transforms(device.signal(9))
    assert not {"quiet", "destroy"} & set(device.calls)
    device.allocator.tend()
    assert device.stats().handles == 0


def test_the_reaper_gives_freed_memory_back_once_things_are_calm(monkeypatch):
    monkeypatch.setattr(trimmer, "DELAY", 0.01)
    with fake_device(reaped=True, keeps_freed=True, idle_seconds=0.01) as device:
        assert_transforms(device.signal(2048))
        until(lambda: "trim" in device.calls)
        assert_nothing_held(device.stats())
        assert not device.allocator.needs_tending()


def test_a_cache_that_never_expires_does_not_wake_the_reaper(device, monkeypatch):
    monkeypatch.setattr(allocator, "reaper", allocator.Reaper(list))
    device.work = 64
    for _ in range(3):
        assert_transforms(device.signal(8))
    assert allocator.reaper._thread is None
