"""``plan_multiply``, composition and ``power``."""

import pickle

import numpy as np
import pytest
from catalog import CASES, check_adjoint

import fftgc
from support import Target, assert_close, double, random, require


@pytest.mark.parametrize("w_dtype", [*"?bBhHiIlLefdFD"])
def test_w_of_any_dtype_keeps_the_precision_of_x(target, w_dtype):
    w = (1 + np.arange(5) + 1j * np.arange(5)) if w_dtype in "FD" else 1 + np.arange(5)
    w = w.astype(w_dtype)
    for dtype in "fD":
        x = random((3, 5), dtype)
        plan = target.plan_multiply(target.put(x), target.put(w))
        y = plan * target.put(x)
        assert y.dtype == (dtype.upper() if w_dtype in "FD" else dtype)
        target.check(y, double(x) * w)
        target.check(plan.inv * y, x)


@pytest.mark.parametrize(
    ("shape", "w_shape"),
    [
        ((3, 2), ()),
        ((3, 2), (3, 1)),
        ((), ()),
        ((), (3,)),
        ((2,), (3, 1)),
        ((2, 1), (3,)),
        ((1, 2, 1), (2, 1, 1, 2)),
        ((2,), (1, 1)),
    ],
)
def test_w_broadcasts_and_the_adjoint_sums(target, shape, w_shape):
    x, w = random(shape), random(w_shape, seed=1)
    plan = target.plan_multiply(target.put(x), target.put(w))
    target.check(plan * target.put(x), w * x)
    check_adjoint(target, plan)
    if plan.output_shape == shape:
        target.check(plan.inv * target.put(x), x / w)
        check_adjoint(target, plan.inv)
    else:
        with pytest.raises(TypeError, match="no inverse"):
            _ = plan.inv


def test_a_long_sum_is_accurate(target):
    x, w = np.ones(2, np.float32), np.full((1 << 18, 1), 0.1, np.float32)
    plan = target.plan_multiply(target.put(x), target.put(w))
    target.check(plan.H * target.put(np.ones(plan.output_shape, np.float32)), x * double(w).sum())


def test_empty_products(target):
    x, none = target.put(np.ones((1, 3))), target.put(np.ones((0, 1)))
    plan = target.plan_multiply(x, none)
    assert (plan * x).shape == (0, 3)
    target.check(plan.H(plan * x, out=x), np.zeros((1, 3)))


def test_w_is_held_and_a_pickle_stores_its_values(target):
    values, factors = random((4, 8)), random((4, 16), seed=1)
    x, block = target.put(values), target.put(factors)
    alone = target.plan_multiply(x, block[::-1, ::2])
    chain = target.plan_fft(x, 1) @ alone
    stored, adjoint = pickle.dumps(chain), chain.H
    for change in 1, 1, 1, 2j, -3:
        block[...] = target.put(factors * change)
        w = factors[::-1, ::2] * change
        target.check(alone * x, w * values)
        target.check(chain * x, np.fft.fft(w * values))
        target.check(adjoint * x, w.conj() * np.fft.ifft(values) * 8)
    del block
    target.check(alone * x, w * values)
    target.check(pickle.loads(stored) * x, np.fft.fft(factors[::-1, ::2] * values))


@pytest.mark.parametrize("shape", [(4, 6), (96, 1024)])
def test_out_and_x_may_overlap_w(target, shape):
    values, factors = random(shape), random(shape, seed=1)
    x, w = target.put(values), target.put(factors)
    transform = target.plan_fft(x, 1)
    for view in lambda a: a, lambda a: a[::-1], lambda a: a[:1]:
        product = target.plan_multiply(x, view(w))
        for plan, wanted in [
            (product, view(factors) * values),
            (product @ transform, view(factors) * np.fft.fft(values)),
        ]:
            w[...] = target.put(factors)
            for _ in range(2):  # so that the short way for repeated calls is ready
                plan(x, out=target.put(values))
            assert plan(x, out=w) is w
            target.check(w, wanted)
        w[...] = target.put(factors)
        target.check(product(w, out=w), view(factors) * factors)


def test_bad_factors(target):
    x = target.put(np.ones((3, 4)))
    with pytest.raises(ValueError, match="broadcast"):
        target.plan_multiply(x, target.put(np.ones(3)))
    with pytest.raises(TypeError, match="numeric" if target.on_host else None):
        target.plan_multiply(x, np.array(["a"]))
    with pytest.raises(TypeError, match="plan_multiply"):
        np.ones(4) * target.plan_fft(x)


@pytest.mark.parametrize("name", ["sycl", "cufft"])
def test_two_devices_do_not_mix(name):
    require(name)
    host = np.ones(4, complex)
    away = Target(name).put(host)
    for x, w in (host, away), (away, host):
        with pytest.raises(TypeError, match="never moves"):
            fftgc.plan_multiply(x, w)
        with pytest.raises(TypeError, match="cannot follow"):
            fftgc.plan_fft(x) @ fftgc.plan_fft(w)


def test_a_composition_applies_the_right_plan_first(target):
    values, w = random((3, 8)), random((8,), seed=1) + 4
    x = target.put(values)
    p, q = 2j * target.plan_fft_(x, 1), target.plan_multiply(x, target.put(w))
    for plan in q @ p, q * p:
        assert type(plan) is fftgc.Plan and not plan.inplace
        target.check(plan * x, 2j * w * np.fft.fft(values))
        target.check(plan.H * x, -16j * np.fft.ifft(w.conj() * values))
        target.check(plan.inv * x, np.fft.ifft(values / w) / 2j)
        target.check(plan.inv.H * x, np.fft.fft(values) / w.conj() / -16j)
    p.close(), q.close()
    target.check(plan * x, 2j * w * np.fft.fft(values))
    target.check(x, values)


def test_the_normal_operator(target):
    case = CASES["mri"]
    plan, x = case.planned(target), target.put(case.values())
    target.check((plan.H @ plan) * x, target.get(plan.H * (plan * x)))


def test_a_plan_after_its_inverse_is_still_a_projection(target):
    """Nothing may be cancelled here, since each first step loses something."""
    y = random((4, 4))
    x, real = target.put(y), target.put(np.zeros((4, 6)))
    half, cut = target.plan_rfft(real), target.plan_fft(x, 1, n=3)
    target.check((half @ half.inv) * x, np.fft.rfft2(np.fft.irfft2(y)))
    target.check((cut.inv @ cut) * x, y * [1, 1, 1, 0])
    widen = target.plan_fft(real) @ target.plan_dct(real)
    z = random((4, 6))
    target.check((widen @ widen.inv) * target.put(z), np.fft.fft2(np.fft.ifft2(z).real))


def test_what_does_not_chain(target):
    single, wide = (target.put(np.ones((3, 4), dtype)) for dtype in "FD")
    with pytest.raises(ValueError, match="shape"):
        target.plan_fft(single[1:]) @ target.plan_fft(single)
    for left in target.plan_fft(single), target.plan_rfft(wide.real):
        with pytest.raises(TypeError, match="lose"):
            left @ target.plan_fft(wide)
    widening = target.plan_ifft(wide) @ target.plan_fft(single)
    assert (widening.dtype, (widening * single).dtype, (widening.H * wide).dtype) == ("F", "D", "F")
    assert_close(target.get(widening * single).astype("F"), np.ones((3, 4)))


def test_composing_again_commits_nothing(target):
    values = random((4, 32), np.complex64)
    x = target.put(values)
    transform = target.plan_fft(x, 1)
    commits = []
    for seed in range(5):
        w = random((32,), np.complex64, seed)
        step = transform.inv @ target.plan_multiply(x, target.put(w)) @ transform
        target.check(step * x, np.fft.ifft(w * np.fft.fft(double(values))))
        target.check(step.H * x, np.fft.ifft(w.conj() * np.fft.fft(double(values))))
        commits.append(target.stats().commits)
    assert len(set(commits)) == 1


def test_power_may_overwrite_its_input(target):
    values = random((64, 512), np.float32)
    x = target.put(values)
    assert target.plan_fft(x, 1).power(x, out=x) is x
    target.check(x, abs(np.fft.fft(double(values))) ** 2)


def test_the_power_of_an_in_place_plan_leaves_its_input(target):
    values = random((3, 8))
    x = target.put(values)
    target.check(target.plan_ifft_(x).power(x), abs(np.fft.ifft2(values)) ** 2)
    target.check(x, values)


def test_a_long_composition_does_not_overflow(target):
    """Each unnormalised round trip gains 2^12, and eleven of them would exceed single precision."""
    values = np.zeros((64, 64), np.complex64)
    values[0, 0] = 3
    x = target.put(values)
    transform = target.plan_fft(x)
    plan = step = transform.inv @ target.plan_multiply(x, target.put(-np.ones(64))) @ transform
    for _ in range(11):
        plan = step @ plan
    for each in plan, plan.H, plan.inv:
        target.check(each * x, values)
