"""Passes that run as one launch: when they are joined, and their kernels on the emulator."""

import dataclasses
import functools

import numpy as np
import pytest
from kernel_kinds import PIPELINES, Sample, forward, joining
from test_emulated_kernels import check, compiler  # noqa: F401

from fftgc_cufft.fused.geometry import Chip

SMALL = Chip(processors=1, shared=8 << 10, threads=1024, cluster=1, cache=1 << 20)


@pytest.mark.parametrize("name", PIPELINES)
def test_every_kind(name):
    sample = PIPELINES[name](13)
    found = sample.schedule(joining(SMALL))
    print([s.pipeline for s in found.passes])
    assert any(step.pipeline for step in found.passes)
    check(sample, SMALL, rules=joining(SMALL))
