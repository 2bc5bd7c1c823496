"""If a transform fits alone it runs, on the real backends, whatever was made before it."""

import gc

import numpy as np
import pytest

from fake import MiB, assert_nothing_held, collector_off, in_threads, primes, system_bytes, trap
from fftgc import memory
from support import filtered, random, run_python

LENGTHS = primes(10_000, 32)
SIGNAL = random(LENGTHS[-1])


def limit_to(count, vendor):
    """Set a limit that holds about that many running transforms of ``LENGTHS``, and return it."""
    x = vendor.put(SIGNAL)
    # cuFFT's tables are measured in whole pages, so they vary from one commit to the next.
    limit = int(
        count * (memory.estimate(x) if vendor.name == "cufft" else vendor.plan_fft(x).workspace_bytes)
    )
    memory.reclaim(vendor.device)
    memory.set_limit(limit, vendor.device)
    return limit


def run(vendor, n, plan=None):
    x = vendor.put(SIGNAL[:n])
    vendor.check(vendor.fft(x) if plan is None else plan * x, np.fft.fft(SIGNAL[:n]))


def planned(vendor, n):
    return vendor.plan_fft(vendor.put(SIGNAL[:n]))


def assert_within(limit, vendor):
    assert vendor.stats().peak_workspace_bytes <= limit
    memory.reclaim(vendor.device)
    assert_nothing_held(vendor.stats())


def test_awkward_lengths_used_once(vendor):
    limit = limit_to(3, vendor)
    for n in LENGTHS:
        run(vendor, n)
    assert_within(limit, vendor)


def test_a_transform_runs_under_a_limit_that_only_just_fits_it(vendor):
    limit = limit_to(1.1, vendor)
    plans = {n: planned(vendor, n) for n in LENGTHS[-4:]}
    for n, plan in plans.items():
        run(vendor, n, plan)
    assert_within(limit, vendor)


@pytest.mark.parametrize("old", [False, True])
def test_plans_dropped_in_cycles_with_the_collector_off(vendor, old):
    limit, before = limit_to(3, vendor), vendor.stats()
    with collector_off():
        for n in LENGTHS:
            cycle = [planned(vendor, n)]
            cycle.append(cycle)
            run(vendor, n, cycle[0])
            if old:
                gc.collect(1)
    del cycle
    assert vendor.stats().collections > before.collections
    assert_within(limit, vendor)
    assert vendor.stats().descriptors == before.descriptors


@pytest.mark.parametrize("old", [False, True])
def test_results_dropped_in_cycles_are_collected(vendor, old):
    memory.set_limit(64 * MiB, vendor.device)
    x = vendor.xp.ones((256, 1024), dtype=np.complex128)
    p, before = vendor.plan_fft(x, 1), vendor.stats().allocated_bytes
    with collector_off():
        for _ in range(64):
            cycle = [p * x]
            cycle.append(cycle)
            if old:
                gc.collect(1)
            assert vendor.stats().allocated_bytes - before <= 64 * MiB


def test_live_plans_that_add_up_to_many_times_the_limit(vendor):
    limit, before = limit_to(1.5, vendor), vendor.stats()
    plans = {n: planned(vendor, n) for n in LENGTHS}
    for n, plan in plans.items():
        run(vendor, n, plan)
    assert vendor.stats().evictions > before.evictions
    assert_within(limit, vendor)


def test_eight_threads_under_a_limit_that_fits_two(vendor):
    limit = limit_to(2.2, vendor)
    shared = {n: planned(vendor, n) for n in LENGTHS[:4]}

    def work(thread):
        for n in LENGTHS[thread::8]:
            run(vendor, n)
            plan = planned(vendor, n)
            run(vendor, n, plan)
            trap(plan)
            common = LENGTHS[n % 4]
            run(vendor, common, shared[common])
            assert vendor.stats().workspace_bytes <= limit

    with collector_off():
        in_threads(8, work)
    assert_within(limit, vendor)


def test_shapes_in_rotation_are_committed_once(vendor):
    arrays, before = [vendor.xp.ones((4, 16 * n), dtype=np.complex64) for n in range(1, 41)], vendor.stats()
    for x in 3 * arrays:
        vendor.fft(x, 1)
    after = vendor.stats()
    assert (after.commits, after.collections) == (before.commits + 40, before.collections)


def test_real_memory_follows_the_limit_and_goes_back(vendor):
    code = """
        import gc, sys
        import numpy as np
        from fake import MiB, primes, system_bytes, trap
        from fftgc import memory
        from support import Target

        target = Target(sys.argv[1])
        memory.set_limit("256MiB", target.device)
        x = target.xp.ones(140_000, dtype=np.complex128)
        target.fft(x[:131_101])
        memory.reclaim(target.device)
        gc.disable()
        start, peak = system_bytes(target), 0
        for n in primes(132_000, 40):
            plan = target.plan_fft(x[:n])
            trap(plan, plan * x[:n])
            peak = max(peak, system_bytes(target))
        del plan
        memory.reclaim(target.device)
        print((peak - start) / MiB, (system_bytes(target) - start) / MiB)
    """
    # SYCL commits on a pool of threads, and glibc cannot trim the end of a thread's own arena.
    env = {"MALLOC_ARENA_MAX": "1"} if vendor.name == "sycl" else None
    peak, left = map(float, run_python(code, vendor.name, env=env).split())
    assert 32 < peak <= 1.25 * 256
    assert left < 32


@pytest.mark.slow
def test_six_thousand_lengths_level_off(vendor):
    x, marks = vendor.xp.ones(8000, dtype=np.complex64), []
    for n in range(2000, 8000):
        vendor.fft(x[:n])
        if n % 1000 == 999:
            marks.append((vendor.stats().workspace_bytes, system_bytes(vendor)))
    (ours, systems), (our_last, systems_last) = marks[3], marks[-1]
    assert our_last < 1.5 * ours
    assert systems_last - systems < 64 * MiB
    assert vendor.stats().handles <= 256 + 5


def test_a_batch_whose_spectrum_does_not_fit_goes_in_slabs(vendor):
    values, response = random((96, 128, 128), np.float64), random((128, 65))
    spectrum = np.fft.rfft2(values)
    memory.set_limit(12 * MiB, vendor.device)
    y, x = vendor.put(spectrum), vendor.put(values)
    vendor.check(vendor.irfft(y, 128, (1, 2)), values)
    vendor.check(vendor.plan_irfft(y, 128, (1, 2)) * y, values)
    vendor.check(vendor.plan_filter(x, response, (1, 2))(x, out=x), filtered(values, response, (1, 2)))
    assert_within(12 * MiB, vendor)
