"""Seeded random chains on every backend, against the reference of ``fftgc check``."""

import pytest

from fftgc.cli import problems
from fftgc.cli.check import trial
from fftgc.cli.devices import open_device

KINDS = [kind for kind in problems.KINDS if kind not in problems.BARE_KINDS]


def check(target, kind, count, sizes):
    device = open_device(target.device)
    for i in range(count):
        seed = problems.KINDS.index(kind) + len(problems.KINDS) * (sizes[1] + i)
        work = problems.workload(seed, sizes)
        work = work._replace(call="plan") if work.call == "measured plan" else work
        outcome = trial.run(device, work, target.name)
        assert not outcome.faults, f"seed {seed}: {work}"
        assert outcome.error < (1e-14 if work.double else 1e-6), f"seed {seed}: {work}"


@pytest.mark.parametrize("kind", KINDS)
def test_small_chains(target, kind):
    check(target, kind, (8 if target.on_host else 2) * (3 if kind == "composition" else 1), (1 << 4, 1 << 10))


@pytest.mark.parametrize("kind", KINDS)
def test_chains_of_many_tiles(target, kind):
    check(target, kind, 2 if target.name in ("mkl", "native", "cufft") else 1, (1 << 16, 1 << 17))
