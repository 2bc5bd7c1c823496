"""The accounts stay true and cheap with very many plans, and with many threads."""

import gc
import math
import sys
import time

import numpy as np
import pytest

import fftgc
from fake import PATIENCE, UNIT, MiB, assert_transforms, fake_device, start, until
from fftgc import memory
from fftgc.lifetime import handle
from fftgc.run import job
from support import require, run_python

MAKERS = {
    "bare": "fftgc.plan_fft(x[:n], threads=1)",
    "batch": "fftgc.plan_rfft(x.real[: 4 * n].reshape(n, 4), 1, threads=1)",
    "padded": "fftgc.plan_fft(x[:n], n=n + 7, centered=True, threads=1)",
    "cosine": "fftgc.plan_dct(x.real[:n], threads=1)",
}


@pytest.mark.thorough
@pytest.mark.parametrize("kind", MAKERS)
def test_the_objects_of_a_handle_are_counted_and_go_with_it(kind):
    """By Python's own count, which leaves out the tables. So those are kept short, and taken off."""
    code = f"""
        import gc, sys, tracemalloc
        import numpy as np, fftgc
        from fftgc.lifetime.allocator import allocator_for

        x = np.ones(20_000, np.complex64)

        def used(lengths):
            plans = [{MAKERS[kind]} for n in lengths]
            for p in plans:
                p.inv * (p * np.ones(p.shape, p.dtype))
            return plans

        def traced():
            # Python's cache of attributes keeps thousands of names that C++ has looked up.
            sys._clear_internal_caches() if sys.version_info >= (3, 13) else sys._clear_type_cache()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        used(range(1000, 1300))  # fills the memos that are bounded in count
        fftgc.memory.reclaim()
        before, plans = traced(), used(range(20, 320))
        programs = [each.program for each in allocator_for("cpu").store.handles()]
        counted = sum(each.objects + sum(table.nbytes for table in each.tables) for each in programs)
        del programs
        live = traced() - before
        used(range(1000, 1300))
        fftgc.memory.reclaim()
        print(counted / len(plans), live / len(plans), (traced() - before) / len(plans))
    """
    counted, live, evicted = map(float, run_python(code).split())
    assert 0.4 * counted < live < counted
    assert evicted < 2048


def test_thousands_of_live_plans_stay_near_a_small_limit():
    require("mkl")
    code = """
        import numpy as np, psutil, fftgc

        x = np.ones(1 << 15, np.complex64)
        fftgc.memory.set_limit("16MiB")
        for n in range(16, 100):
            fftgc.fft(x[:n], threads=1)
        before, plans = psutil.Process().memory_info().rss, []
        for i in range(6000):
            rows = x[: (1 + i // 100) * (16 + i % 100)].reshape(-1, 16 + i % 100)
            plans.append(fftgc.plan_fft(rows, 1, threads=1))
            plans[-1] * rows
        print(psutil.Process().memory_info().rss - before)
    """
    assert int(run_python(code)) < 1.25 * 16 * MiB + 6000 * 2048


def test_the_work_for_a_plan_does_not_grow_with_their_number():
    """Counted in lines of Python, under a limit that evicts one handle for each new one."""

    def lines_for_a_plan(handles):
        lines = 0

        def count(frame, event, argument):
            nonlocal lines
            lines += 1
            return count

        with fake_device(memory=2 * UNIT * handles) as device:
            arrays = [device.signal((rows, 2)) for rows in range(2, handles + 202)]
            plans = [fftgc.plan_fft(x, 1) for x in arrays[:-100]]
            sys.settrace(count)
            try:
                plans += [fftgc.plan_fft(x, 1) for x in arrays[-100:]]
            finally:
                sys.settrace(None)
            assert device.stats().evictions == 200
        return lines

    assert lines_for_a_plan(3000) < 1.2 * lines_for_a_plan(300)


def test_waiters_sleep_until_there_is_room(monkeypatch):
    monkeypatch.setattr(handle, "LONGEST_SLEEP", 10 * PATIENCE)  # so only being woken can end a wait
    sleeps, sleep = [], handle.Reservation.sleep
    monkeypatch.setattr(handle.Reservation, "sleep", lambda self: (sleeps.append(self), sleep(self)))
    with fake_device(memory=100 * UNIT) as device:
        line = device.allocator.store.reservations
        with device.stalled("execute", lambda: assert_transforms(device.signal(60))):
            waiters = [start(assert_transforms, device.signal(61 + i)) for i in range(32)]
            until(lambda: sum(each.waiting_since < math.inf for each in list(line)) == 32)
            time.sleep(0.2)
            assert len(sleeps) <= 4 * 32
        for each in waiters:
            each.result(PATIENCE)
        assert device.stats().peak_workspace_bytes <= 100 * UNIT
        device.assert_empty()


def test_a_full_device_takes_the_idle_handles_of_live_plans():
    with fake_device() as device:
        plans = {n: fftgc.plan_fft(device.signal(n)) for n in (30, 40, 50)}

        def full(call):
            if call in ("commit", "allocate") and device.held() > 100 * UNIT:
                raise MemoryError

        device.hook = full
        assert_transforms(device.signal(45))
        assert device.lengths() == [45]
        assert_transforms(device.signal(50), plans[50])


def test_a_forgotten_plan_needs_no_collection():
    """What it had worked out is freed by reference counts, as the collector may be off."""
    x = np.ones(5000, complex)
    memory.reclaim()
    gc.disable()
    try:
        for n in range(100, 700):
            p = fftgc.plan_fft(x[:n])
            p.inv * (p * x[:n])
            fftgc.rfft(x.real[: 5 * n].reshape(5, n).copy(), 1)
        memory.set_limit(1)
        assert gc.collect() < 600
    finally:
        gc.enable()


def test_transforms_that_share_a_handle_are_bounded_too():
    """Signals with equally many frames share one, so its eviction alone would not bound them."""
    code = """
        import gc, tracemalloc
        import numpy as np, fftgc

        x, window = np.ones(5000), np.hanning(64)
        fftgc.memory.set_limit("8MiB")
        tracemalloc.start()
        for n in range(100, 500):  # fills the memos that are bounded in count
            fftgc.stft(x[:n], window, 32)
        gc.collect()
        before = tracemalloc.get_traced_memory()[0]
        for n in range(500, 2500):
            fftgc.stft(x[:n], window, 32)
        gc.collect()
        print(tracemalloc.get_traced_memory()[0] - before)
    """
    assert int(run_python(code)) < MiB


def test_many_transforms_on_one_handle_are_all_remembered(monkeypatch):
    x, window = np.ones(5000), np.hanning(256)
    signals = [x[:n] for n in range(1025, 1125)]
    for each in signals:
        fftgc.stft(each, window, 128)
    monkeypatch.setattr(job.Job, "__init__", lambda *arguments: pytest.fail("it was planned again"))
    commits = memory.stats().commits
    for each in signals:
        fftgc.stft(each, window, 128)
    assert memory.stats().commits == commits
