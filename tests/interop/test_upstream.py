"""NumPy's and SciPy's installed FFT tests, run against the layers in a process of their own."""

import collections
import contextlib
import json
import multiprocessing
import os
import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import fftgc
from support import require, run_python

# By suite: the package, and patterns for its test files.
SUITES = {
    "numpy": ("numpy", ["fft/tests/test_*.py"]),
    "scipy-import": (
        "scipy",
        [
            "fft/tests/test_basic.py",
            "fft/tests/test_helper.py",
            "fft/tests/test_multithreading.py",
            "fft/tests/test_real_transforms.py",
            "fft/_*fft/tests/test_basic.py",
            "fft/_*fft/tests/test_real_transforms.py",
        ],
    ),
    "scipy-backend": ("scipy", ["fft/tests/test_*.py"]),
}

# The tests that may fail, and why. docs/from-numpy.md lists the same.
DIFFERENCES = {
    r"TestFFT1D::test_identity_long_short\[float64": (
        "On about one random signal in 40, a round trip through oneMKL is off by just over the 1.11e-15 that "
        "the test allows."
    ),
    r"TestSingleIFFT::test_djbfft": (
        "One bin of 8192 differs from NumPy's own single-precision result by 3e-8 of the largest bin, which "
        "is more than the test's absolute tolerance."
    ),
    r"test_real_transforms.py::test_definition\[\d+-3-float32": (
        "The largest coefficient of a DCT of type 3 is off by two units in the last place. The test allows "
        "1e-7 of it, which is less."
    ),
}
# Even those must fail by no more than rounding.
ROUNDING = "|".join(
    [
        r"Max absolute difference[a-z ]*: (0\.000\d+|\S+e-0[5-9])\s",
        r"Max absolute difference[a-z ]*: 1\S+e-15\s",
        r"Max relative difference[a-z ]*: [12]\S+e-07\s",
    ]
)


class Substitute:
    """A pytest plugin that hands the collected tests our functions in place of the library's."""

    def __init__(self, layer, originals):
        self.swaps = {
            id(getattr(module, name)): getattr(layer, name)
            for module in originals
            for name in layer.__all__
            if hasattr(module, name)
        }
        self.swaps[id(originals[0])] = layer
        if originals[0] is np.fft:
            numpy = self.swaps[id(np)] = types.ModuleType("numpy")
            vars(numpy).update(vars(np), fft=layer)

    def pytest_collection_modifyitems(self, items):
        namespaces = [vars(module) for module in {item.module for item in items}]
        namespaces += [item.callspec.params for item in items if hasattr(item, "callspec")]
        for namespace in namespaces:
            namespace.update({name: self.swaps.get(id(value), value) for name, value in namespace.items()})
            # SciPy's tests of the DCT look up their tolerances by function.
            for (function, *rest), digits in list(namespace.get("dec_map", {}).items()):
                namespace["dec_map"][self.swaps.get(id(function), function), *rest] = digits


class Record:
    """A pytest plugin that notes each test's outcome, and whether fftgc computed anything during it."""

    def __init__(self):
        self.counts, self.failures = collections.Counter(), {}

    def pytest_collection_finish(self):
        # SciPy's tests of forking otherwise start fresh processes, in which no backend has been set.
        if sys.platform == "linux":
            multiprocessing.set_start_method("fork", force=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        np.random.seed(0)  # some tests draw unseeded noise, and allow only a few units in the last place
        before = handles_used()
        try:
            return (yield)
        finally:
            self.counts["ran on fftgc"] += handles_used() > before

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.counts[report.outcome] += 1
        if report.failed:
            self.failures[report.nodeid] = report.longreprtext


def handles_used():
    stats = fftgc.memory.stats()
    return stats.commits + stats.cache_hits


def run_suite(suite, report):
    package, patterns = SUITES[suite]
    original = __import__(f"{package}.fft").fft
    root = Path(original.__file__).parent.parent
    files = [str(file) for pattern in patterns for file in sorted(root.glob(pattern))]
    record, context = Record(), contextlib.nullcontext()
    plugins = [record]
    if suite == "scipy-backend":
        context = original.set_backend(fftgc.scipy_fft, only=True)
        original.set_global_backend(fftgc.scipy_fft, only=True)  # for the threads that tests start
    else:
        # Some of SciPy's tests import the functions from its private engine.
        engines = [
            module for name, module in sys.modules.items() if re.fullmatch(r"scipy\.fft\._\w+fft", name)
        ]
        originals = [original, *engines] if package == "scipy" else [original]
        plugins.append(Substitute(getattr(fftgc, f"{package}_fft"), originals))
    options = ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}", "-p", "no:cacheprovider"]
    with context:
        status = pytest.main([*options, "-q", "--tb=short", *files], plugins)
    Path(report).write_text(json.dumps([int(status), record.counts, record.failures]))


@pytest.mark.thorough
@pytest.mark.parametrize("suite", SUITES)
def test_installed_suite(suite, tmp_path):
    package = require(SUITES[suite][0])
    if suite == "scipy-backend" and not hasattr(package.fft, "set_backend"):
        pytest.skip("this SciPy has no backends")
    report = tmp_path / "report.json"
    code = "import sys, test_upstream; test_upstream.run_suite(*sys.argv[1:])"
    output = run_python(code, suite, report, env={"PYTEST_ADDOPTS": ""})
    status, counts, failures = json.loads(report.read_text())
    print(suite, counts)
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), output
    assert counts["ran on fftgc"] > 100
    unexplained = [
        f"{name}\n{message}"
        for name, message in failures.items()
        if not (re.search("|".join(DIFFERENCES), name) and re.search(ROUNDING, message))
    ]
    assert not unexplained, "\n\n".join(unexplained[:10])
