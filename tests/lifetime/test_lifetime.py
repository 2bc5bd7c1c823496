"""Plans are ordinary garbage, on the real backends."""

import copy
import gc
import pickle
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import fftgc
from fake import MiB, assert_nothing_held, collector_off, in_threads, start, system_bytes, trap, until
from fftgc import memory
from fftgc.registry import find_device
from support import random

X = random((4, 1009))
SPECTRUM = np.fft.fft(X)


def test_derived_plans_share_one_commit(vendor):
    x, before = vendor.put(X), vendor.stats()
    p = vendor.plan_fft(x, 1)
    assert vendor.stats().commits == before.commits + 1
    derived = [p.inv, p.H, 2 * p, p.inv.H]
    for q in derived:
        q * x
    assert all(q.descriptor is p.descriptor for q in derived)
    after = vendor.stats()
    assert (after.commits, after.descriptors) == (before.commits + 1, before.descriptors + 1)


def test_the_background_thread_releases_a_dropped_plan_unasked(target):
    memory.reclaim(target.device)
    memory.set_cache_limit(0, target.device)
    x, before = target.put(X), target.stats()
    with collector_off():
        p = target.plan_fft(x, 1)
        inverse, descriptor = p.inv, weakref.ref(p.descriptor)
        del p
        memory.drain()
        assert target.stats().handles == 1
        target.check(inverse * x, np.fft.ifft(X))
        del inverse
        assert descriptor() is None
        until(lambda: target.stats().handles == 0)
    after = target.stats()
    assert (after.descriptors, after.collections) == (before.descriptors, before.collections)
    assert_nothing_held(after)


@pytest.mark.parametrize("planner", ["plan_fft", "plan_ifft_", "plan_rfft", "plan_filter"])
def test_a_used_plan_is_in_no_cycle(target, planner):
    x = target.put(X.real if planner == "plan_rfft" else X)
    with collector_off():
        p = getattr(target, planner)(x, *([x] if planner == "plan_filter" else []), 1)
        p.H * (p * x[::-1])
        descriptor = weakref.ref(p.descriptor)
        del p
        assert descriptor() is None


def test_a_plan_keeps_none_of_its_arrays(vendor):
    p = vendor.plan_fft(vendor.xp.zeros((512, 1024), dtype=np.complex64), 1)
    before = vendor.stats()
    p * (p * (p * vendor.xp.zeros((512, 1024), dtype=np.complex64)))[::-1]
    after = vendor.stats()
    assert after.allocated_bytes - after.workspace_bytes <= before.allocated_bytes - before.workspace_bytes


def test_a_dropped_plans_handle_is_reused(vendor):
    x, before = vendor.put(X), vendor.stats()
    vendor.plan_fft(x, 1)
    memory.drain()
    idle = vendor.stats()
    assert idle.handles == 1
    assert idle.cached_bytes == idle.workspace_bytes
    p = vendor.plan_ifft(x, 1)
    after = vendor.stats()
    assert (after.commits, after.cache_hits) == (before.commits + 1, before.cache_hits + 1)
    assert after.cached_bytes == 0
    vendor.check(p * x, np.fft.ifft(X))


def test_one_shots_borrow_from_the_cache(vendor):
    x, before = vendor.put(X), vendor.stats()
    for _ in range(5):
        vendor.fft(x, 1)
        vendor.ifft(x, 1)
    after = vendor.stats()
    assert (after.commits, after.cache_hits) == (before.commits + 1, before.cache_hits + 9)
    assert (after.descriptors, after.pending) == (before.descriptors, 0)


def test_a_plan_outlives_the_thread_that_made_it(target):
    made = []
    thread = threading.Thread(target=lambda: made.append(target.plan_fft(target.put(X), 1)))
    thread.start()
    thread.join()
    ended = weakref.ref(thread)
    del thread
    gc.collect()
    assert ended() is None
    commits = target.stats().commits
    target.check(made[0] * target.put(X), SPECTRUM)
    assert target.stats().commits == commits


def test_a_first_call_in_a_new_thread(target):
    x = target.put(X)
    p = target.plan_fft(x, 1)
    target.check(start(p, x).result(), SPECTRUM)
    target.check(start(target.fft, x, 0).result(), np.fft.fft(X, axis=0))


def test_closing_drops_only_that_plans_share(vendor):
    memory.set_cache_limit(0, vendor.device)
    x = vendor.put(X)
    with vendor.plan_fft(x, 1) as p:
        inverse = p.inv
    memory.drain()
    assert vendor.stats().handles == 1
    vendor.check(inverse * x, np.fft.ifft(X))
    inverse.close()
    inverse.close()
    memory.drain()
    assert_nothing_held(vendor.stats())


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_copy_outlives_the_original(target, duplicate):
    memory.set_cache_limit(0, target.device)
    x = target.put(X)
    p = duplicate(target.plan_fft(x, 1))
    gc.collect()
    memory.drain()
    target.check(p * x, SPECTRUM)


def test_a_live_plan_commits_again_after_reclaim(vendor):
    x = vendor.put(X)
    p = vendor.plan_fft(x, 1)
    memory.reclaim(vendor.device)
    assert_nothing_held(vendor.stats())
    vendor.check(p * x, SPECTRUM)
    assert (vendor.stats().handles, vendor.stats().cached_bytes) == (1, 0)


def test_a_finalizer_can_use_a_plan_that_died_with_it(vendor):
    memory.set_cache_limit(0, vendor.device)
    x, results = vendor.put(X), []

    class Owner:
        plan = None

        def __del__(self):
            memory.drain()
            results.append(self.plan * x)

    owner = Owner()
    owner.plan = vendor.plan_fft(x, 1)
    trap(owner)
    del owner
    gc.collect()
    vendor.check(results[0], SPECTRUM)
    memory.drain()
    assert_nothing_held(vendor.stats())


def test_four_threads_on_one_plan_while_a_fifth_reclaims(target):
    p, finished = target.plan_fft(target.put(X), 1), []

    def work(i):
        if i == 4:
            try:
                for _ in range(40):
                    memory.reclaim(target.device)
            finally:
                finished.append(True)
            return
        x = target.put(X * (i + 1))
        while not finished:
            target.check(p * x, SPECTRUM * (i + 1))

    gc.freeze()  # or the collections would take all the time
    try:
        in_threads(5, work)
    finally:
        gc.unfreeze()
    memory.reclaim(target.device)
    assert_nothing_held(target.stats())


@pytest.mark.parametrize("cache", [None, 0])
def test_a_loop_of_new_plans_runs_in_level_memory(vendor, cache):
    memory.set_cache_limit(cache, vendor.device)
    shape, rounds = ((8, 32000, 64), 1500) if vendor.name == "cufft" else ((2, 32000), 300)
    x, before = vendor.xp.ones(shape, dtype=np.complex64), vendor.stats()
    for i in range(rounds):
        vendor.plan_fft_(x, 1) * x
        vendor.plan_ifft_(x, 1) * x
        if i == 10:
            level = system_bytes(vendor)
    assert system_bytes(vendor) - level < 16 * MiB
    assert vendor.stats().commits - before.commits == (2 * rounds if cache == 0 else 1)
    assert abs(complex(x.mean()) - 1) < 1e-2


def test_cached_handles_expire_on_their_own(vendor, monkeypatch):
    device = find_device(vendor.device)
    assert device.idle_seconds == (None if vendor.name == "cufft" else 30)
    monkeypatch.setattr(device, "idle_seconds", 0.01)
    kept = vendor.plan_fft(vendor.put(X), 0)
    vendor.fft(vendor.put(X), 1)
    until(lambda: vendor.stats().handles == 1)
    assert kept.workspace_bytes > 0


@pytest.mark.parametrize("dims", [0, 1, None])
def test_a_call_with_out_allocates_nothing_like_the_array(vendor, dims):
    if not vendor.on_host:
        pytest.skip("tracemalloc sees only NumPy's memory")
    x, y = np.ones((2, 2048, 2048), np.complex64)
    p = fftgc.plan_fft(x, dims, threads=2)
    tracemalloc.start()
    try:
        p(x, out=y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes // 8
