import collections
import gc
import os
import tempfile

import hypothesis
import pytest

import fftgc
from fftgc.lifetime.allocator import all_allocators
from support import BACKENDS, VENDORS, Target, require

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    """Each run has a cache folder of its own, so no choice that was measured earlier affects it."""
    if not hasattr(config, "workerinput"):  # parallel workers inherit it
        folder = tempfile.TemporaryDirectory(prefix="fftgc-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["XDG_CACHE_HOME"] = folder.name
        if getattr(config.option, "numprocesses", None):
            # The libraries' idle threads would otherwise spin on the processors that other workers need.
            os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")


def pytest_terminal_summary(terminalreporter):
    """Each reason for skipping once, rather than once for each test."""
    reasons = collections.Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count} {reason}")


@pytest.fixture(params=BACKENDS)
def target(request):
    require(request.param)
    return Target(request.param)


@pytest.fixture(params=VENDORS)
def vendor(request):
    """A target whose handles hold real memory, with none of them left from earlier tests."""
    require(request.param)
    target = Target(request.param)
    fftgc.memory.reclaim(target.device)
    return target


@pytest.fixture
def gpu():
    require("cufft")
    target = Target("cufft")
    fftgc.memory.reclaim(target.device)
    return target


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """A tight limit causes full collections. They need not scan what pytest and earlier modules have made."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def default_limits():
    yield
    for allocator in all_allocators():
        if allocator.budget.setting is not None or allocator.store.cache.limit is not None:
            fftgc.memory.set_limit(None, allocator.store.device)
            fftgc.memory.set_cache_limit(None, allocator.store.device)
