"""Faults in oneMKL's code for Intel processors, which a preloaded library selects on any."""

import os
import subprocess

import pytest

from support import require, run_python

START = """
    import sys, numpy as np, fftgc
    from fftgc.registry import find_backend
    from fftgc_mkl.rules import mkl_rules
    from support import Target, double, random

    target = Target(sys.argv[1])
    mkl = find_backend("mkl")
    mkl.describe()  # which loads oneMKL
    mkl.rules = mkl_rules(mkl.executor, mkl.isa, intel=True)
"""
everywhere = pytest.mark.parametrize(
    ("backend", "kernels"), [("mkl", "1"), ("mkl", "0"), ("mkl_fft", "1"), ("sycl", "1")]
)


@pytest.fixture
def run_as_on_intel(tmp_path, backend, kernels):
    require("mkl"), require(backend)
    source = "static int yes(void) { return 1; } void* mkl_serv_get_cpu_true(void) { return yes; }"
    library = tmp_path / "as_intel.so"
    subprocess.run(["cc", "-xc", "-shared", "-fPIC", "-o", library, "-"], input=source, text=True, check=True)
    env = {
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}",
        "MKL_NUM_THREADS": "2",
        "MKL_DYNAMIC": "false",
        "FFTGC_KERNELS": kernels,
    }
    return lambda code: run_python(START + code, backend, env=env)


@everywhere
def test_long_lines_on_which_its_threads_crash(run_as_on_intel):
    run_as_on_intel("""
    for shape in [(374357,), (847847,), (847847, 2), (5314410,)]:
        x = random(shape, np.complex64)
        plan = target.plan_fft(target.put(x), 0, threads=2)
        target.check(y := plan * target.put(x), np.fft.fft(double(x), axis=0))
        target.check(plan.inv * y, x)
    """)


@pytest.mark.thorough
@everywhere
def test_lone_lines_with_a_large_prime_factor(run_as_on_intel):
    """The columns are so many, or so long, that a slab or a tile holds just one."""
    run_as_on_intel("""
    for shape in [(8 * 811,), (8 * 3221,), (8 * 3221, 9), (16 * 65521,), (1111830, 2)]:
        for real, complex_ in [(np.float32, np.complex64), (np.float64, np.complex128)]:
            x = random(shape, complex_)
            target.check(target.fft(target.put(x), 0, threads=2), np.fft.fft(double(x), axis=0))
            x = random(shape, real)
            plan = target.plan_rfft(target.put(x), 0, threads=2)
            target.check(y := plan * target.put(x), np.fft.rfft(double(x), axis=0))
            y = random(y.shape, complex_)  # not Hermitian
            target.check(plan.inv * target.put(y), np.fft.irfft(double(y), shape[0], axis=0))
    """)


@everywhere
def test_inverse_real_transforms_of_lone_lines(run_as_on_intel):
    run_as_on_intel("""
    for n in [8316, 22500, 176400, 945000, 1 << 13, 1 << 16, 1 << 19]:
        y = random(n // 2 + 1, np.complex64)
        target.check(target.irfft(target.put(y), n, 0, threads=2), np.fft.irfft(double(y), n))
    """)


@pytest.mark.parametrize(
    ("backend", "kernels"), [("mkl", "1"), ("mkl", "avx2"), ("mkl_fft", "1"), ("sycl", "1")]
)
def test_long_real_lines_on_which_it_is_inexact(run_as_on_intel):
    run_as_on_intel("""
    for shape, axis in [((1 << 20,), 0), ((3, 1 << 20), 1), ((1 << 20, 3), 0), ((2, 1 << 21), 1)]:
        x = random(shape, np.float32)
        plan = target.plan_rfft(on_device := target.put(x), axis)
        target.check(y := plan * on_device, np.fft.rfft(double(x), axis=axis))
        target.check(plan.inv * y, x)
        target.check(target.plan_filter(on_device, target.xp.ones_like(y), axis) * on_device, x)
    """)


@pytest.mark.parametrize(("backend", "kernels"), [("mkl", "1"), ("mkl", "avx2"), ("mkl", "0")])
def test_middling_prime_factors_on_which_it_is_inexact(run_as_on_intel):
    run_as_on_intel("""
    lines = [((9, 4 * p), (1,)) for p in (43, 53, 73, 103, 149)] + [((103 * 107,), (0,))]
    others = [((824,), (0,)), ((103 << 10,), (0,)), ((618, 40), (0,)), ((3, 214, 412), (1, 2))]
    for shape, axes in lines + others:
        x = random(shape, np.complex128)
        plan = target.plan_fft(x, axes, threads=2)
        target.check(plan * x, np.fft.fftn(x, axes=axes))
        target.check(plan.inv * x, np.fft.ifftn(x, axes=axes))
        x = random(shape, np.float64)
        plan = target.plan_rfft(x, axes, threads=2)
        target.check(plan.inv * (y := plan * x), x)
        target.check(target.plan_filter(x, np.ones_like(y), axes) * x, x)
    """)
