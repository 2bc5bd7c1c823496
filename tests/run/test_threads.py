"""The default number of threads, judged by the threads that really start and work."""

import json
import os
import pickle
import sys
import textwrap

import pytest
import threadpoolctl

import fftgc
from fftgc.devices import host
from support import random, require, run_python

PRELUDE = """
import os, pickle, warnings
import numpy as np
from threadpoolctl import threadpool_limits
import fftgc
from fftgc.devices import host, threads
from pool_watch import in_child, is_shared
from support import assert_close, random

warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
EVERY = os.sched_getaffinity(0)
ONE = {min(EVERY)}
x = random((64, 1024))
"""


@pytest.fixture
def run():
    """Runs code in a new process, which may use at least two processors."""
    require("native")
    if sys.platform != "linux" or min([len(os.sched_getaffinity(0)), *host.container_processors()]) < 2:
        pytest.skip("threads are watched on Linux, with at least two processors")
    unset = {"MKL_NUM_THREADS": "", "OMP_NUM_THREADS": "64"}
    return lambda code, first="", **env: run_python(first + PRELUDE + textwrap.dedent(code), env=unset | env)


def test_every_kind_of_call_follows_threadpoolctl_and_the_affinity(run):
    run("""
        with threadpool_limits(1):  # before any backend is loaded
            limited = fftgc.plan_fft(x, 1)
            assert not is_shared(lambda: limited * x)
        p, out, real = fftgc.plan_fft(x, 1), np.empty_like(x), x.real.copy()
        composed, opened = p.inv @ fftgc.plan_multiply(x, x) @ p, pickle.loads(pickle.dumps(limited))
        measured = fftgc.plan_fft(x, 1, effort="measure")
        calls = [
            lambda: p * x,
            lambda: p.H(x, out=out),
            lambda: p.power(x),
            lambda: limited * x,
            lambda: opened * x,
            lambda: composed * x,
            lambda: measured * x,
            lambda: fftgc.fft(x),
            lambda: fftgc.fft(x[:, ::2], 1),
            lambda: fftgc.dct(real, 1),
            lambda: fftgc.convolve(x, x[:1], 1),
            lambda: fftgc.stft(real, np.hanning(64), 32),
            lambda: fftgc.numpy_fft.fft(x),
        ]
        for number, call in enumerate(calls):
            wanted = call().copy()
            assert is_shared(call), number
            with threadpool_limits(1):
                assert not is_shared(call), number
                assert_close(call(), wanted)
            assert is_shared(call), number
            os.sched_setaffinity(0, ONE)
            assert not is_shared(call), number
            os.sched_setaffinity(0, EVERY)
    """)


def test_a_number_that_is_given_wins(run):
    run("""
        two, one = fftgc.plan_fft(x, 1, threads=2), fftgc.plan_fft(x, 1, threads=1)
        os.sched_setaffinity(0, ONE)
        with threadpool_limits(1):
            assert is_shared(lambda: two * x)
            assert is_shared(lambda: fftgc.fft(x, threads=2))
            assert is_shared(lambda: fftgc.scipy_fft.fft(x, workers=2))
        os.sched_setaffinity(0, EVERY)
        with threadpool_limits(2):
            assert not is_shared(lambda: one * x)
    """)


def test_without_the_compiled_shortcuts(run):
    code = """
        p = fftgc.plan_fft(x, 1)
        assert is_shared(lambda: p * x)
        os.sched_setaffinity(0, ONE)
        assert not is_shared(lambda: p * x)
    """
    run(code, first="import sys; sys.modules['fftgc._shortcuts'] = None")


def test_a_limit_ends_without_a_trace_and_outranks_the_variables(run):
    code = """
        call = lambda: fftgc.fft(x)
        with threadpool_limits(2, "fftgc"):
            with threadpool_limits(1):
                assert not is_shared(call)
            assert is_shared(call)
        assert not is_shared(call)

        del os.environ["OMP_NUM_THREADS"]
        threads.THREADS.expire()
        os.sched_setaffinity(0, ONE)
        with threadpool_limits(2):
            assert not is_shared(call)
        os.sched_setaffinity(0, EVERY)
        assert is_shared(call)
    """
    run(code, OMP_NUM_THREADS="1")


def test_a_child_follows_its_own_settings(run):
    run("""
        p = fftgc.plan_fft(x, 1)
        calls = lambda: p * x, lambda: fftgc.fft(x)

        def expect(shared, setting=lambda: None):
            def child():
                setting()
                assert [is_shared(call) for call in calls] == [shared, shared]

            in_child(child)

        assert all(map(is_shared, calls))
        expect(False, lambda: os.sched_setaffinity(0, ONE))
        expect(False, lambda: os.environ.update(OMP_NUM_THREADS="1"))
        with threadpool_limits(1):
            expect(False)
        os.sched_setaffinity(0, ONE)
        assert not any(map(is_shared, calls))
        expect(True, lambda: os.sched_setaffinity(0, EVERY))
    """)


def test_a_quota_that_changes_is_followed(run, tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/job\n")
    (tmp_path / "sys/fs/cgroup/job").mkdir(parents=True)
    run(f"""
        import pathlib, time

        root, read = pathlib.Path({str(tmp_path)!r}), host.container_processors
        threads.container_processors, threads._REREAD_SECONDS = lambda: read(root), 0.01
        p = fftgc.plan_fft(x, 1)
        for quota, shared in ("max", True), ("50000", False), ("150000", True):
            (root / "sys/fs/cgroup/job/cpu.max").write_text(quota + " 100000")
            time.sleep(0.02)
            assert is_shared(lambda: p * x) == shared
    """)


def test_tensors_follow_torch_and_run_on_its_threads(run):
    require("torch")
    code = """
        import torch

        t = torch.from_numpy(x)
        leaf, p = t.clone().requires_grad_(), fftgc.plan_fft(t, 1)
        y = p * leaf
        calls = [
            lambda: p * t,
            lambda: p * leaf,
            lambda: torch.autograd.grad(y, leaf, t, retain_graph=True),
            lambda: fftgc.fft(t),
            lambda: fftgc.numpy_fft.fft(t),
        ]
        for threads in 2, 1, 2:
            torch.set_num_threads(threads)
            assert [is_shared(call, in_pool=False) for call in calls] == [threads > 1] * len(calls)
            assert not any(map(is_shared, calls))
            assert not is_shared(lambda: p * x)  # an array keeps to the variable
        with threadpool_limits(1, "fftgc"):
            assert not any(is_shared(call, in_pool=False) for call in calls)
        assert is_shared(lambda: fftgc.fft(x, threads=2))

        def child():  # in which torch's threads would hang
            assert is_shared(lambda: p * t)

        in_child(child)
        torch.set_num_threads(1)
        assert is_shared(lambda: fftgc.fft(t, threads=2))  # more than torch has

        class Data(torch.utils.data.Dataset):
            def __getitem__(self, index):
                return is_shared(lambda: p * t), is_shared(lambda: fftgc.fft(t, threads=2))

        loader = torch.utils.data.DataLoader(Data(), None, sampler=[0], num_workers=1)
        assert list(map(list, loader)) == [[False, True]]
    """
    run(code, OMP_NUM_THREADS="1", OMP_WAIT_POLICY="passive")


def test_torchs_threads_give_the_same_bits_as_the_pool(run):
    """Also where they flush subnormal numbers to zero, or have too small a stack."""
    require("torch")
    code = """
        import torch

        tiny = x * np.float32(1e-41)
        wanted = fftgc.fft(tiny, threads=2).tobytes()
        torch.set_flush_denormal(True)
        torch.set_num_threads(2)
        torch.ones(1 << 20).sum()  # starts them in that mode
        for _ in range(20):
            assert fftgc.fft(torch.from_numpy(tiny)).numpy().tobytes() == wanted
    """
    for stack in "8M", "64K":
        run(code, OMP_STACKSIZE=stack)


def test_torchs_threads_are_started_only_where_that_is_safe(run):
    require("torch")
    run("""
        import resource, signal, threading, psutil, torch

        torch.set_num_threads(2)
        t, wanted, limits = torch.from_numpy(x), np.fft.fft(x), resource.getrlimit(resource.RLIMIT_AS)
        p, out = fftgc.plan_fft(t, 1, threads=2), torch.from_numpy(np.empty_like(x))
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (3 << 20), limits[1]))
        p(t, out=out)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        assert_close(out.numpy(), wanted)

        def child():
            signal.alarm(60)
            assert_close((t + t).numpy(), 2 * x)

        p(t, out=out)
        in_child(child)

        torch.set_num_threads(1)
        found = []
        caller = threading.Thread(target=lambda: found.append(is_shared(lambda: p * t)))
        caller.start()
        caller.join()
        assert found == [True]
    """)


def test_a_child_that_imports_fftgc_leaves_torchs_threads_alone(run):
    require("torch")
    first = textwrap.dedent("""
        import os, sys, torch, warnings

        warnings.simplefilter("ignore")
        torch.set_num_threads(2)
        torch.ones(1 << 20).sum()
        if os.fork():
            sys.exit(os.wait()[1] != 0)
    """)
    run("assert is_shared(lambda: fftgc.fft(torch.from_numpy(x)))", first)


def test_threadpoolctl_lists_fftgc():
    require("native")
    with threadpoolctl.threadpool_limits(1):
        (found,) = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "fftgc"]
    assert (found["num_threads"], found["version"]) == (1, fftgc.__version__)
    assert json.loads(json.dumps(found)) == found
    assert type(pickle.loads(pickle.dumps(found))["num_threads"]) is int


@pytest.mark.parametrize("shape", [(8, 64), (64, 1024)])
def test_a_plan_commits_at_most_once_for_each_limit(shape):
    x = random(shape)
    p, commits = fftgc.plan_fft(x, 1), []
    for limit in 1, 2, 1, 2:
        with threadpoolctl.threadpool_limits(limit, "fftgc"):
            p * x
        commits.append(fftgc.memory.stats().commits)
    assert commits[1] == commits[3] <= commits[0] + (x.nbytes >= 128 << 10)
