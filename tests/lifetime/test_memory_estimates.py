"""An estimate is enough for a call, and a refusal names the least that is, over the problem generator."""

import itertools
import os
import re

import numpy as np
import pytest

import fftgc
from fake import MiB
from fftgc import memory
from fftgc.cli import problems
from fftgc.cli.check import trial
from fftgc.cli.check.stored import Stored
from fftgc.cli.devices import open_device
from fftgc.cli.links import Data
from fftgc.cli.shapes import Storage
from support import random

SEED = int(os.environ.get("FFTGC_TEST_SEED", 1226))


def drawn(target):
    """Every kind of problem, and then larger ones, of which the slower backends get fewer."""
    count = len(problems.KINDS)
    small = itertools.islice(problems.workloads(SEED, (1 << 10, 1 << 14)), count)
    larger = itertools.islice(
        problems.workloads(SEED + 1, (1 << 15, 1 << 18)), count if target.name in ("mkl", "native") else 6
    )
    return [work._replace(call="plan") for work in itertools.chain(small, larger)]


def start_afresh(device, limit=None):
    memory.set_limit(1, device)  # which evicts everything, and starts the peak again
    memory.set_limit(limit, device)


def named_by_refusal(action):
    with pytest.raises(fftgc.OutOfMemoryError) as caught:
        action()
    return int(re.search(r"needs (\d+) bytes", str(caught.value))[1])


def test_the_estimate_of_a_plan_bounds_its_call(target):
    device = open_device(target.device)
    for work in drawn(target):
        storage = Storage.dense(len(work.input.shape)) if work.links[0].form else work.storage
        work = work._replace(stored=work.input.dtype, storage=storage, out=None)
        call = next(trial._calls(device, work, target.name))
        estimate = memory.estimate(call.function)
        for limit in None, estimate:
            start_afresh(target.device, limit)
            assert trial._try(device, work, call)[1] is None, work
            assert target.stats().peak_workspace_bytes <= estimate, work
        memory.set_limit(None, target.device)


def test_the_estimate_of_an_array_bounds_its_plan_and_its_one_shot(vendor):
    device = open_device(vendor.device)
    dtypes = itertools.cycle(["complex64", "int16", "float32", "complex128", "float16", "float64", "bool"])
    for work, dtype in zip(drawn(vendor), dtypes, strict=False):
        data = Data(work.input.shape, dtype)
        values, dims = trial._values(data, work.seed), work.links[0].options.get("dims", -1)
        x, real = Stored(device, work.storage, data, values).array, not data.is_complex and work.seed % 3 > 0
        name, axes = "rfft" if real else "fft", np.atleast_1d(dims).tolist()
        wanted = getattr(np.fft, name + "n")(values.astype(complex if data.is_complex else float), axes=axes)
        estimate = memory.estimate(x, dims, real=real)
        for limit in None, estimate:
            start_afresh(vendor.device, limit)
            vendor.check(getattr(fftgc, name)(x, dims), wanted)
            assert vendor.stats().peak_workspace_bytes <= estimate, (work, dtype)
            start_afresh(vendor.device, limit)
            vendor.check(getattr(fftgc, "plan_" + name)(x, dims) * x, wanted)
            assert vendor.stats().peak_workspace_bytes <= estimate, (work, dtype)
        memory.set_limit(None, vendor.device)


@pytest.mark.thorough
def test_a_refusal_names_the_least_that_runs(target):
    """A device's vendor gives only bounds before a commit, so there less than the figure may do as well."""
    device = open_device(target.device)
    for work in drawn(target):
        for call in list(itertools.islice(trial._calls(device, work, target.name), 2)):

            def attempt(work=work, call=call):
                return trial._try(device, work, call)[1]

            start_afresh(target.device, 1)
            least = named_by_refusal(attempt)
            start_afresh(target.device, least)
            assert attempt() is None, (call.name, work)
            if target.on_host:
                start_afresh(target.device, least - 1)
                assert named_by_refusal(attempt) == least, (call.name, work)
        memory.set_limit(None, target.device)


@pytest.mark.parametrize("kind", ["int16", "one channel"])
def test_the_estimate_includes_staging(vendor, kind):
    values = (1000 * random((1 << 21, 2), float)).astype(np.int16 if kind == "int16" else np.float32)
    x = vendor.put(values[:, 0]) if kind == "int16" else vendor.put(values)[:, 0]
    with memory.limit(memory.estimate(x, real=True), vendor.device):
        vendor.check(fftgc.rfft(x), np.fft.rfft(values[:, 0].astype(float)))


def test_a_refusal_does_not_name_the_fallback():
    x = random(1 << 22, np.complex64)
    if fftgc.plan_fft(x).backend != "mkl":
        pytest.skip("the figure is that of the mkl backend")
    with memory.limit(4096):
        least = named_by_refusal(lambda: fftgc.fft(x))
    with memory.limit(least):
        assert fftgc.fft(x)[0] == pytest.approx(x.sum(dtype=complex), rel=1e-4)
    assert least < 8 * MiB or "kernel" not in fftgc.plan_fft(x).explain()


def test_a_derived_plan_is_estimated_for_the_arrays_that_it_will_get(target):
    x = target.put(random((300, 200, 3), np.float32)).transpose(2, 0, 1)[:, ::2]
    p = target.plan_rfft(x, (1, 2))
    y = p * x
    for plan, given in (p.inv, y), (p.H, y), (p.inv @ p, x), (3 * p, x):
        estimate = memory.estimate(plan)
        start_afresh(target.device)
        plan * given
        assert 0 < target.stats().peak_workspace_bytes <= estimate


def test_a_plan_is_estimated_alone():
    p = fftgc.plan_fft(np.ones((4, 8), complex))
    for options in {"dims": 1}, {"real": True}:
        with pytest.raises(TypeError, match="neither dims nor real"):
            memory.estimate(p, **options)
    assert memory.estimate(fftgc.plan_fft(np.ones((0, 8), complex), 1)) == 0
    p.close()
    with pytest.raises(ValueError, match="closed"):
        memory.estimate(p)


def test_a_plan_that_starts_with_a_product_is_estimated_for_its_array(target):
    x = target.put((100 * random((300, 64, 3), float)).astype(np.int16)).transpose(2, 0, 1)
    product = target.plan_multiply(x, target.put(random(64, float)))
    plan = target.plan_fft(product * x, (1, 2)) @ product
    estimate = memory.estimate(plan)
    start_afresh(target.device)
    plan * x
    assert 0 < target.stats().peak_workspace_bytes <= estimate


@pytest.mark.parametrize("call", ["convolve", "plan_convolve", "plan_rfft"])
def test_a_refusal_while_preparing_names_enough_for_the_transform(vendor, call):
    x = vendor.put((1000 * random((50_000, 2), float)).astype(np.int16))[:, 0]
    kernel = vendor.put(random(30, float))
    action = {
        "convolve": lambda: vendor.convolve(x, kernel),
        "plan_convolve": lambda: vendor.plan_convolve(x, kernel) * x,
        "plan_rfft": lambda: vendor.plan_rfft(x) * x,
    }[call]
    wanted = vendor.get(action())
    start_afresh(vendor.device, 1)
    least = named_by_refusal(action)
    start_afresh(vendor.device, least)
    vendor.check(action(), wanted)
    if vendor.on_host:
        start_afresh(vendor.device, least - 1)
        assert named_by_refusal(action) == least
