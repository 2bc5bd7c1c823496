"""A call like an earlier one takes the bound call, whatever its layout, and an unlike one is noticed."""

import pickle

import numpy as np
import pytest

import fftgc
from fftgc.arrays.adapter import with_whole_scalars
from fftgc.devices import work_areas
from fftgc.layout import Layout
from fftgc.run.job import Job
from fftgc.run.operator import Operator
from support import assert_close, filtered, random, require, wait_until


@pytest.fixture
def careful_calls(monkeypatch):
    calls, carefully = [], Operator.carefully
    monkeypatch.setattr(Operator, "carefully", lambda *args: calls.append(None) or carefully(*args))
    return calls


def test_every_layout_and_every_kind_of_plan_is_bound(target, careful_calls):
    values, response = random((16, 32)), random((16, 16), seed=1)
    block, out = target.put(values), target.put(values)[:, ::2]
    for x, same in [
        (block[:, 3:19], values[:, 3:19]),
        (block[::-1, ::2], values[::-1, ::2]),
        (target.put(values[:, :16].copy()).T, values[:, :16].T),
        (target.put(values[:, :16].real.astype(np.int16)), values[:, :16].real.astype(np.int16)),
    ]:
        for plan, wanted in [
            (target.plan_fft(out), np.fft.fft2(same)),
            (target.plan_filter(out, response).H, filtered(same + 0j, response.conj(), (0, 1))),
            (
                target.plan_fft(out) @ target.plan_multiply(out, target.put(response)),
                np.fft.fft2(same * response),
            ),
        ]:
            plan(x), plan(x, out)
            careful_calls.clear()
            target.check(plan * x, wanted)
            target.check(plan(x, out), wanted)
            assert not careful_calls


def test_an_unpickled_array_is_bound(careful_calls):
    x = random(64)
    plan = fftgc.plan_fft(x)
    plan * x
    careful_calls.clear()
    assert_close(plan * pickle.loads(pickle.dumps(x)), np.fft.fft(x))
    assert not careful_calls


def test_a_gpu_needs_whole_scalars():
    for dtype, scalar in (np.uint8, 1), (np.float16, 2), (np.complex64, 4), (float, 8), (complex, 8):
        for address, stride in np.ndindex(17, 17):
            layout = Layout.of((1, 3), (7, -stride), np.dtype(dtype))
            if address % scalar or stride % scalar:
                with pytest.raises(ValueError, match=f"multiples of {scalar} bytes"):
                    with_whole_scalars(layout, address)
            else:
                assert with_whole_scalars(layout, address) is layout


def test_a_bound_call_notices_another_overlap(target):
    values = random(96)
    plan = target.plan_fft(target.put(values[:32]))
    for start in (64, 64, 0, 0, 1, 31, 32, 64, 16):
        block = target.put(values)
        target.check(plan(block[:32], out=block[start : start + 32]), np.fft.fft(values[:32]))


def test_a_held_array_that_changes_its_shape_is_refused():
    x, w = random((4, 6)), random((4, 6))
    plan = fftgc.plan_multiply(x, w)
    plan * x, plan * x
    w.resize(6, 4, refcheck=False)
    with pytest.raises(ValueError, match="now has shape"):
        plan * x


def test_the_same_call_gives_the_same_bits(target):
    x = target.put(random((300, 500), np.float32))
    first = target.get(target.dct(x))
    for _ in range(3):
        fftgc.memory.reclaim(target.device)
        assert target.get(target.dct(x)).tobytes() == first.tobytes()


def test_the_hosts_work_area_is_reused_only_when_free():
    areas = work_areas.WorkAreas()
    first = areas.take(1 << 20)
    address = first.ctypes.data
    assert address % 64 == 0 and areas.spare() == 0
    second = areas.take(1 << 20)
    assert not np.shares_memory(second, first)
    address = second.ctypes.data
    del first, second
    assert areas.spare() >= 1 << 20
    assert areas.take(1 << 19).ctypes.data == address


def test_the_hosts_work_area_goes_when_idle(monkeypatch):
    require("native")
    y = random((600, 301))
    fftgc.irfft(y, 600)
    assert work_areas.work_areas
    monkeypatch.setattr(work_areas, "IDLE_SECONDS", 0.01)
    wait_until(lambda: not work_areas.work_areas)


def test_a_one_shot_keeps_the_precision_that_a_plan_would_widen(target):
    wide, narrow = (target.put(random(24, dtype)) for dtype in "DF")
    plan = target.plan_fft(wide, effort="measure")
    for _ in range(3):
        assert (plan * narrow).dtype == target.fft(wide, effort="measure").dtype == "D"
        assert target.fft(narrow, effort="measure").dtype == "F"


def test_a_refusal_after_a_partial_transform_is_not_tried_again(monkeypatch):
    """The compiled call must pass the error on: another try would transform the spoiled array."""
    x, tries = random(1 << 16), []
    plan = fftgc.plan_fft_(x, threads=1)
    plan * x

    def refuse(*arguments):
        tries.append(arguments)
        raise fftgc.OutOfMemoryError("the array may be partly transformed")

    monkeypatch.setattr(Job, "run", refuse)
    plan._operator.op.last_job.routine = None
    with pytest.raises(fftgc.OutOfMemoryError):
        plan * x
    assert len(tries) == 1
