"""Ctrl-C, fork, exit, finalizers and import orders, each in a process of its own."""

import itertools
import os
import textwrap

import pytest

from support import require, run_python

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")

PRELUDE = """
import gc, itertools, os, signal, sys, threading, time, traceback, warnings
import numpy as np, pytest
import fftgc
from fake import *
from fftgc import memory
from support import Target, random

warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)
target = Target(sys.argv[1])
X = random((4, 4099))
x, SPECTRUM = target.put(X), np.fft.fft(X)
plan = target.plan_fft(x, 1)
target.check(plan * x, SPECTRUM)
gc.freeze()

def assert_sound():
    target.check(plan * x, SPECTRUM)
    memory.reclaim(target.device)
    assert_nothing_held(target.stats())

def in_child(action):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    signal.alarm(PATIENCE)
    try:
        action()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
"""


def run(code, backend, first=""):
    require(backend)
    return run_python(first + PRELUDE + textwrap.dedent(code), backend)


@needs_fork
def test_ctrl_c_at_random_moments(vendor):
    code = """
        def work(n):
            p = target.plan_fft(x[:, :n], 1)
            p.inv * (p * x[:, :n])
            target.fft(x[0, :n])
            plan * x
            trap(p)

        def work_until_the_alarm(delay):
            signal.setitimer(signal.ITIMER_REAL, delay)
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                work(next(lengths))
            time.sleep(5)
            raise AssertionError("a Ctrl-C was lost")

        limit = 3 * memory.estimate(x, 1) + 4 * MiB
        memory.set_limit(limit, target.device)
        some = [*primes(2000, 10), 64, 100]
        for n in some:
            work(n)
        begun = time.perf_counter()
        work(some[0])
        lengths, took = itertools.cycle(some), time.perf_counter() - begun
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for share in np.random.default_rng(0).random(500):
            try:
                work_until_the_alarm(1e-5 + min(2 * took, 0.01) * share)
            except KeyboardInterrupt:
                pass
        assert target.stats().peak_workspace_bytes <= limit
        assert_sound()
        assert target.stats().descriptors == 1
    """
    run(code, vendor.name)


@needs_fork
def test_ctrl_c_ends_a_wait_for_room():
    code = """
        with fake_device(memory=100 * UNIT) as device:
            def interrupt():
                until(lambda: device.stats().evictions)
                os.kill(os.getpid(), signal.SIGINT)

            signal.signal(signal.SIGINT, signal.default_int_handler)
            with device.stalled("execute", lambda: assert_transforms(device.signal(60))):
                with pytest.raises(KeyboardInterrupt):
                    start(interrupt)
                    fftgc.fft(device.signal(70))
                assert_transforms(device.signal(10))  # nobody is left in line before it
            device.assert_empty()
    """
    run(code, "portable")


@needs_fork
@pytest.mark.parametrize(("backend", "kernels"), [("mkl", "1"), ("mkl", "0"), ("portable", "1")])
@pytest.mark.parametrize("busy", ["target.plan_fft(long[: next(lengths)])", "large * long"])
def test_fork_while_other_threads_commit_or_compute(monkeypatch, backend, kernels, busy):
    monkeypatch.setenv("FFTGC_KERNELS", kernels)  # without them, a long line runs on OpenMP's threads
    code = f"""
        long = random(200_000)
        large, lengths, rounds = target.plan_fft(long, threads=2), itertools.cycle(primes(50_000, 9)), [0]
        wanted = np.fft.fft(long)
        memory.set_cache_limit(0)

        def keep_busy():
            while True:
                {busy}
                rounds[0] += 1

        def child():
            target.check(large * long, wanted)
            assert_sound()
            target.plan_fft(x, 0)
            until(lambda: target.stats().handles == 0)  # so the reaper runs again

        workers = [start(keep_busy) for _ in range(2)]
        for _ in range(6):
            seen = rounds[0]
            until(lambda: rounds[0] > seen)
            in_child(child)
        assert not any(worker.done() for worker in workers)
    """
    run(code, backend)


@needs_fork
def test_fork_inside_each_vendor_call_and_under_the_lock():
    code = """
        def child():
            device.hook = id
            for program in device.programs:
                program.running.clear()
            assert_transforms(device.signal(50))
            memory.reclaim(device.name)
            assert_nothing_held(device.stats())

        def hold_the_lock():
            with device.allocator.store.lock:
                device.enter("lock")

        for call in ("commit", "allocate", "execute", "quiet", "destroy", "lock"):
            with fake_device(memory=100 * UNIT, work=UNIT, survives_fork=True) as device:
                memory.set_cache_limit(0, device.name)
                with device.stalled(call, lambda: (assert_transforms(device.signal(50)), hold_the_lock())):
                    in_child(child)
                device.assert_empty()
    """
    run(code, "portable")


@needs_fork
def test_a_child_abandons_the_handles_of_a_device_without_calling_it():
    code = """
        with fake_device(reaped=True, keeps_freed=True) as device:
            kept, calls = fftgc.plan_fft(device.signal(4096)), device.calls

            def child():
                assert_nothing_held(device.stats())
                kept.close()
                memory.drain()
                assert not device.allocator.needs_tending()
                assert calls == ["estimate", "commit"]

            in_child(child)
            assert_transforms(device.signal(4096), kept)
    """
    run(code, "portable")


@needs_fork
@pytest.mark.parametrize("backend", ["sycl", "cufft"])
def test_a_device_plan_in_a_child_recommends_spawn(backend):
    code = """
        def child():
            with pytest.raises(fftgc.FFTError, match="spawn"):
                plan * x
            plan.close()
            memory.drain()

        in_child(child)
        assert_sound()
    """
    run(code, backend)


@needs_fork
def test_fork_after_a_threaded_transform_with_torch_imported():
    require("torch")
    code = """
        def transform():
            for shape in (512, 512), (1 << 19,):
                data = random(shape)
                target.check(target.fft(data, threads=2), np.fft.fftn(data))

        torch.ones(1 << 20).sum()
        transform()
        in_child(transform)
    """
    run(code, "mkl", first="import torch")


def test_exit_with_plans_everywhere_and_transforms_running(target):
    code = """
        class Closer:
            def __del__(self, plan=plan, drain=memory.drain):
                plan.inv.close()
                drain()

        def keep_busy(action):
            while True:
                action()
                busy.add(action)

        gc.disable()
        busy, large = set(), target.put(random((64, 8192)))
        trap(target.plan_fft(x, 0), Closer())
        memory.set_cache_limit(0, target.device)
        actions = [lambda: plan * x, lambda: target.fft(large), lambda: target.plan_fft(x[0]), target.stats]
        for action in actions:
            threading.Thread(target=keep_busy, args=(action,), daemon=True).start()
        until(lambda: len(busy) == len(actions))
    """
    assert run(code, target.name) == ""


def test_nothing_is_destroyed_or_waited_for_at_exit():
    code = """
        class Late:
            def __del__(self):
                self.plan.close()
                memory.drain()
                os.write(1, f"finalizing: {sys.is_finalizing()}, calls: {device.calls}".encode())

        def hold_the_lock():
            with device.allocator.store.lock:
                locked.set()
                threading.Event().wait()

        context = fake_device(reaped=True)
        device, late, locked = context.__enter__(), Late(), threading.Event()
        memory.set_cache_limit(0, device.name)
        late.plan = fftgc.plan_fft(device.signal(8))
        fftgc.lifetime.allocator.reaper.stop()
        start(hold_the_lock)
        locked.wait()
        gc.set_threshold(1 << 30)
        trap(late)
        del late
    """
    assert run(code, "portable") == "finalizing: True, calls: ['estimate', 'commit']"


def test_a_finalizer_makes_plans_during_a_collection(vendor):
    code = """
        class Planner:
            def __del__(self):
                target.check(target.plan_fft(x[0, :1009]) * x[0, :1009], np.fft.fft(X[0, :1009]))
                finalized.append(running)

        limit = 2 * memory.estimate(x, 1)
        finalized, running = [], True
        gc.disable()
        for n in primes(3000, 30):
            memory.set_limit(limit, target.device)  # which also ends the collector's rest
            trap(Planner(), target.plan_fft(x[:, :n], 1), target.fft(x[:, :n], 1))
        running = False
        assert target.stats().peak_workspace_bytes <= limit
        assert_sound()
        assert len(finalized) == 30 and any(finalized)
    """
    run(code, vendor.name)


def test_eight_threads_with_a_collection_at_every_allocation(vendor):
    code = """
        class Planner:
            def __del__(self):
                try:
                    target.plan_fft(x[0, :64])
                except fftgc.OutOfMemoryError:  # inside another call, it may not wait for room
                    pass

        def work(thread):
            for n in primes(2000 + 200 * thread, 8):
                p = target.plan_fft(x[:, :n], 1)
                trap(p, Planner())
                target.check(p * x[:, :n], np.fft.fft(X[:, :n]))
                target.check(plan * x, SPECTRUM)

        target.check(target.fft(x[:, :64], 1), np.fft.fft(X[:, :64]))
        target.plan_fft(x[0, :64])
        limit = 3 * memory.estimate(x, 1)
        memory.set_limit(limit, target.device)
        sys.setswitchinterval(1e-5)
        gc.set_threshold(1, 1, 1)
        in_threads(8, work)
        assert target.stats().peak_workspace_bytes <= limit
        gc.collect()
        assert_sound()
    """
    run(code, vendor.name)


ORDERS = list(itertools.permutations(["fftgc", "torch", "dpnp", "mkl_fft"]))
ROTATIONS = [ORDERS[0][i:] + ORDERS[0][:i] for i in range(4)]


@pytest.mark.parametrize(
    "order",
    [pytest.param(o, id="-".join(o), marks=() if o in ROTATIONS else pytest.mark.slow) for o in ORDERS],
)
def test_every_import_order(order):
    """Each library is used as soon as it is imported, and again once all are."""
    for name in ("mkl", "mkl_fft", "sycl", "torch"):
        require(name)
    code = """
        import importlib, sys
        import numpy as np

        x = np.random.default_rng(0).standard_normal((512, 512)).astype(complex)
        wanted = np.fft.fftn(x)
        transforms = {
            "fftgc": lambda fftgc: fftgc.fft(x, threads=2, backend="mkl"),
            "torch": lambda torch: torch.fft.fftn(torch.from_numpy(x)).numpy(),
            "mkl_fft": lambda mkl_fft: mkl_fft.fftn(x),
        }

        def check(got):
            assert np.linalg.norm(got - wanted) < 1e-14 * np.linalg.norm(wanted)

        for name in 2 * sys.argv[1:]:
            module = importlib.import_module(name)
            if name in transforms:
                check(transforms[name](module))
        dpnp = sys.modules["dpnp"]
        check(dpnp.asnumpy(sys.modules["fftgc"].fft(dpnp.array(x))))
        check(dpnp.asnumpy(dpnp.fft.fftn(dpnp.array(x))))
    """
    run_python(code, *order)


def test_exit_while_the_compiled_call_is_in_python_code():
    """Python ends a daemon thread by unwinding it, which must not reach the executor's frames."""
    code = """
        from fftgc.run.job import Job

        def linger(*arguments):
            inside.set()
            while True:
                time.sleep(0.001)

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        inside = threading.Event()
        plan * x
        Job.run, plan._operator.op.last_job.routine = linger, None
        threading.Thread(target=plan, args=(x,), daemon=True).start()
        inside.wait()
        sys.modules["slow"] = Slow()
    """
    assert run(code, "mkl") == ""
