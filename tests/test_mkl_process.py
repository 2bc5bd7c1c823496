"""The executor's own threads, and oneMKL's, across fork and exit."""

import os
import subprocess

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


@pytest.mark.parametrize("backend", ["mkl", "mkl_fft"])
def test_long_lines_on_which_onemkls_threads_crash(env, tmp_path, backend):
    """The fault is in oneMKL's code for Intel processors, which a preloaded library selects on any."""
    require(backend)
    source = "static int yes(void) { return 1; } void* mkl_serv_get_cpu_true(void) { return yes; }"
    library = tmp_path / "as_intel.so"
    subprocess.run(["cc", "-xc", "-shared", "-fPIC", "-o", library, "-"], input=source, text=True, check=True)
    code = """
        import sys, numpy as np, fftgc
        from fftgc.backend import find_backend
        from support import assert_close, double, random

        find_backend("mkl").rules.intel = True
        for shape in [(374357,), (847847,), (847847, 2), (5314410,)]:
            x = random(shape, np.complex64)
            plan = fftgc.plan_fft(x, 0, threads=2, backend=sys.argv[1])
            assert_close(y := plan * x, np.fft.fft(double(x), axis=0))
            assert_close(plan.inv * y, x)
    """
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    run_python(
        code, backend, env={**env, "LD_PRELOAD": preload, "MKL_NUM_THREADS": "2", "MKL_DYNAMIC": "false"}
    )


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
