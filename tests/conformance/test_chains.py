"""Seeded random chains on every backend, against the reference of ``fftgc check``."""

import time

import pytest

from fftgc.cli import problems
from fftgc.cli.check import trial
from fftgc.cli.devices import open_device
from fftgc.toolkit.onemkl_lengths import has_inexact_matrix

KINDS = [kind for kind in problems.KINDS if kind not in problems.BARE_KINDS]


def documented_error(target, work, start):
    """As in docs/api.md. The SYCL backend has no way round oneMKL's code for middling prime factors."""
    if not work.double:
        return 1e-6
    inexact = target.name == "sycl" and any(map(has_inexact_matrix, trial.cores_since(start, target.device)))
    return 3e-14 if inexact else 1e-14


def check(target, kind, count, sizes):
    device = open_device(target.device)
    for i in range(count):
        seed = problems.KINDS.index(kind) + len(problems.KINDS) * (sizes[1] + i)
        work = problems.workload(seed, sizes)
        work = work._replace(call="plan") if work.call == "measured plan" else work
        start = time.monotonic()
        outcome = trial.run(device, work, target.name)
        assert not outcome.faults, f"seed {seed}: {work}"
        assert outcome.error < documented_error(target, work, start), f"seed {seed}: {work}"


@pytest.mark.parametrize("kind", KINDS)
def test_small_chains(target, kind):
    check(target, kind, (8 if target.on_host else 2) * (3 if kind == "composition" else 1), (1 << 4, 1 << 10))


@pytest.mark.parametrize("kind", KINDS)
def test_chains_of_many_tiles(target, kind):
    check(target, kind, 2 if target.name in ("mkl", "native", "cufft") else 1, (1 << 16, 1 << 17))
