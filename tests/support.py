"""What the tests share: finding backends, moving arrays to them, and comparing with NumPy."""

import math
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

import fftgc
from fftgc.planner.schedule import BY_COST, plain, strategies
from fftgc.registry import find_backend

BACKENDS = ["mkl", "native", "portable", "mkl_fft", "sycl", "cufft"]
VENDORS = ["mkl", "sycl", "cufft"]
LENGTHS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 30, 32, 49, 64, 100, 127, 256]
TESTS = Path(__file__).parent
FOLDERS = sorted({str(module.parent) for module in TESTS.rglob("*.py")})


def missing(name, reason):
    """Skip, or fail if FFTGC_REQUIRE (a comma-separated list) names what is missing."""
    if name in os.environ.get("FFTGC_REQUIRE", "").split(","):
        pytest.fail(f"{name} is required by FFTGC_REQUIRE: {reason}")
    pytest.skip(f"{name}: {reason}")


def require(name):
    """The backend of that name, or else the importable package."""
    try:
        return find_backend(name) if name in BACKENDS else __import__(name)
    except (fftgc.BackendUnavailableError, ImportError) as error:
        reason = str(error)
    missing(name, reason)


class Target:
    """A backend, with the array library that it runs on."""

    def __init__(self, name):
        self.name = name
        self.xp = __import__({"sycl": "dpnp", "cufft": "cupy"}.get(name, "numpy"))
        self.on_host = self.xp is np
        self.device = fftgc.plan_fft(self.put(np.zeros(0, np.complex64)), (), backend=name).device

    def put(self, x):
        """A new array on the device."""
        return self.xp.array(x)

    def get(self, x):
        return np.array(x) if self.on_host else self.xp.asnumpy(x)

    def __getattr__(self, function):
        """``target.fft(x)`` is ``fftgc.fft(x, backend=target.name)``."""
        wrapped = getattr(fftgc, function)
        return lambda *args, **options: wrapped(*args, backend=self.name, **options)

    def stats(self):
        return fftgc.memory.stats(self.device)

    def check(self, got, wanted):
        assert type(got) is self.xp.ndarray
        assert_close(self.get(got), wanted)


def random(shape, dtype=np.complex128, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        x = x + 1j * rng.standard_normal(shape)
    return np.asarray(x).astype(dtype)


def double(x):
    """The reference is always computed in double precision."""
    return np.asarray(x).astype(np.complex128 if np.iscomplexobj(x) else np.float64)


@st.composite
def problems(draw, least_dims=0):
    shape = []
    for _ in range(draw(st.integers(max(1, least_dims), 5))):
        shape.append(draw(st.sampled_from([n for n in LENGTHS if n * math.prod(shape) <= 30000])))
    shape = tuple(draw(st.permutations(shape)))
    axes = st.integers(0, len(shape) - 1)
    return shape, tuple(draw(st.lists(axes, min_size=least_dims, max_size=len(shape), unique=True)))


def filtered(x, response, dims):
    x, response = double(x), double(response)
    if np.iscomplexobj(x):
        return np.fft.ifftn(response * np.fft.fftn(x, axes=dims), axes=dims)
    return np.fft.irfftn(response * np.fft.rfftn(x, axes=dims), [x.shape[axis] for axis in dims], dims)


def error(got, wanted):
    """Relative L2 error."""
    norm = np.linalg.norm(np.ravel(wanted))
    return float(np.linalg.norm(np.ravel(double(got) - wanted)) / (norm or 1))


def assert_close(got, wanted):
    assert got.shape == np.shape(wanted)
    assert error(got, double(wanted)) < (1e-6 if got.dtype.char in "fF" else 1e-14)


def all_strategies(rules):
    return [plain(rules), BY_COST, *strategies(rules)]


def run_python(code, *args, env=None, timeout=240):
    """Run ``code`` in a new process that can import the tests; it must end quietly. Returns its output."""
    path = os.pathsep.join(filter(None, [*FOLDERS, os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)],
        env={**os.environ, "PYTHONPATH": path, **(env or {})},
        cwd=TESTS,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
