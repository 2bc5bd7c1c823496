"""The executor's own threads, and oneMKL's, across fork and exit."""

import pytest

from support import require, run_python

# One long line runs on oneMKL's threads when kernels are off; the batch always runs on the executor's pool.
BUSY = """
    import os, signal, threading, time, warnings
    import numpy as np
    import fftgc
    from support import assert_close, random

    warnings.simplefilter("ignore", DeprecationWarning)  # forking with threads is the point
    arrays = [random(2**18), random((256, 512))]
    wanted = [np.fft.fft(x) for x in arrays]
    plans = [fftgc.plan_fft(x, -1, threads=2, backend="mkl") for x in arrays]
    running = threading.Barrier(3)

    def compute():
        running.wait()
        while True:
            for plan, x in zip(plans, arrays):
                plan * x

    def commit():
        running.wait()
        for n in range(20011, 10**9, 2):
            fftgc.plan_fft(np.broadcast_to(0j, n), threads=2, backend="mkl")

    for work in compute, commit:
        threading.Thread(target=work, daemon=True).start()
    running.wait()
    time.sleep(0.05)
"""


@pytest.fixture(params=["0", "1"], ids=["oneMKL", "kernels"])
def env(request):
    require("mkl")
    return {"FFTGC_KERNELS": request.param}


@pytest.mark.parametrize("first", ["numpy", "torch"])
def test_a_child_forked_during_commits_and_computes_works(env, first):
    require(first)
    forks = """
    for _ in range(4):
        if (child := os.fork()) == 0:
            signal.alarm(120)
            for plan, x, y in zip(plans, arrays, wanted):
                assert_close(plan * x, y)
                assert_close(fftgc.ifft_(y.copy(), -1, threads=2, backend="mkl"), x)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python(f"\n    import {first}{BUSY}{forks}", env=env)


def test_exit_with_daemon_threads_inside_the_executor(env):
    for _ in range(2):
        run_python(BUSY, env=env)


def test_the_pool_grows_only_for_large_work_and_then_sleeps(env):
    run_python(
        """
        import pathlib, time
        import numpy as np
        import fftgc

        def helpers():
            stats = [path.read_text().split() for path in pathlib.Path("/proc/self/task").glob("*/stat")]
            return [fields[2] for fields in stats if fields[1] == "(fftgc-pool)"]

        large = np.ones((1024, 1024), np.complex64)
        fftgc.fft(large[:8], 1, threads=2, backend="mkl")
        fftgc.fft(large, 1, threads=1, backend="mkl")
        assert helpers() == []
        for _ in range(5):
            fftgc.fft(large, 1, threads=2, backend="mkl")
        while helpers() != ["S"]:
            time.sleep(0.01)
        """,
        env=env,
        timeout=60,
    )
