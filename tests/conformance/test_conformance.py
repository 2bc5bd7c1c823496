"""Every backend against NumPy in double precision, over generated shapes, dims, dtypes and strides."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import assert_close, double, filtered, problems, random

REAL, COMPLEX = [np.float32, np.float64], [np.complex64, np.complex128]


def laid_out(data, target, values):
    """``values`` on the device, in a drawn order of axes and with drawn steps and offsets."""
    order = data.draw(st.permutations(range(values.ndim)) | st.just(list(range(values.ndim))))
    gaps = st.lists(st.sampled_from([1, 1, 2, -1]), min_size=values.ndim, max_size=values.ndim)
    steps = data.draw(st.just([1] * values.ndim) | gaps)
    offset = data.draw(st.sampled_from([0, 0, 1]))
    padded = [values.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    block = target.xp.zeros(math.prod(padded) + offset, dtype=values.dtype)[offset:].reshape(padded)
    view = block[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order).tolist())
    view[...] = target.put(values)
    return view


def call(data, target, function, values, wanted):
    """Run ``function`` on some layout, perhaps into another, and check the result and the input."""
    x = laid_out(data, target, values)
    if data.draw(st.booleans()):
        single = values.dtype.char in "fF"
        dtype = (COMPLEX if np.iscomplexobj(wanted) else REAL)[not single]
        out = laid_out(data, target, np.full(wanted.shape, np.nan, dtype))
        assert function(x, out=out) is out
    else:
        out = function(x)
    target.check(out, wanted)
    assert out.real.dtype == values.real.dtype
    np.testing.assert_array_equal(target.get(x), values)


def references(values, dims):
    forward, inverse = np.fft.fftn(double(values), axes=dims), np.fft.ifftn(double(values), axes=dims)
    length = math.prod(values.shape[axis] for axis in dims)
    return {"fft": forward + 0j, "ifft": inverse + 0j, "bfft": inverse * length + 0j}


@settings(max_examples=100)
@given(problems(), st.sampled_from(REAL + COMPLEX * 2), st.sampled_from(["fft", "ifft", "bfft"]), st.data())
def test_complex(target, problem, dtype, name, data):
    shape, dims = problem
    values = random(shape, dtype)
    threads = data.draw(st.sampled_from([None, 1, 2]))

    def function(x, **options):
        return getattr(target, name)(x, dims, threads=threads, **options)

    call(data, target, function, values, references(values, dims)[name])


@settings(max_examples=60)
@given(problems(), st.sampled_from(COMPLEX), st.sampled_from(["fft", "ifft", "bfft"]), st.data())
def test_in_place(target, problem, dtype, name, data):
    shape, dims = problem
    values = random(shape, dtype)
    x = laid_out(data, target, values)
    assert getattr(target, name + "_")(x, dims) is x
    target.check(x, references(values, dims)[name])


@settings(max_examples=80)
@given(problems(1), st.sampled_from(REAL), st.data())
def test_real_forward(target, problem, dtype, data):
    shape, dims = problem
    values = random(shape, dtype)
    plan = target.plan_rfft(target.put(values), dims)
    call(data, target, plan, values, np.fft.rfftn(double(values), axes=dims))


@settings(max_examples=80)
@given(problems(1), st.sampled_from(COMPLEX), st.data())
def test_real_backward_of_any_spectrum(target, problem, dtype, data):
    shape, dims = problem
    half = tuple(n // 2 + 1 if axis == dims[-1] else n for axis, n in enumerate(shape))
    values = random(half, dtype)
    wanted = np.fft.irfftn(double(values), [shape[axis] for axis in dims], dims)
    call(data, target, lambda y, **options: target.irfft(y, shape[dims[-1]], dims, **options), values, wanted)


@settings(max_examples=80)
@given(problems(1), st.sampled_from(REAL + COMPLEX), st.data())
def test_filter(target, problem, dtype, data):
    shape, dims = problem
    values = random(shape, dtype)
    spectrum = (np.fft.fftn if dtype in COMPLEX else np.fft.rfftn)(values, axes=dims).shape
    response = random([data.draw(st.sampled_from([n, 1])) for n in spectrum], np.complex64, seed=1)
    plan = target.plan_filter(target.put(values), target.put(response), dims)
    call(data, target, plan, values, filtered(values, response, dims))
    x = laid_out(data, target, values)
    assert plan.H(x, out=x) is x
    target.check(x, filtered(values, response.conj(), dims))


@settings(max_examples=50)
@given(problems(1), st.sampled_from(["fft", "ifft", "rfft", "irfft", "brfft"]), st.sampled_from([1, -0.5]))
def test_adjoint_and_inverse(target, problem, name, scale):
    shape, dims = problem
    signal = random(shape, np.float64 if "r" in name else np.complex128)
    if name in ("irfft", "brfft"):
        x = np.fft.rfftn(signal, axes=dims)
        plan = scale * getattr(target, "plan_" + name)(target.put(x), shape[dims[-1]], dims)
    else:
        x = signal
        plan = scale * getattr(target, "plan_" + name)(target.put(x), dims)
    target.check(plan.inv * (plan * target.put(x)), x)
    x, y = random(plan.shape, plan.dtype, 1), random(plan.output_shape, plan.output_dtype, 2)
    px, hy = target.get(plan * target.put(x)), target.get(plan.H * target.put(y))
    bound = 1e-14 * (np.linalg.norm(px) * np.linalg.norm(y) + np.linalg.norm(x) * np.linalg.norm(hy))
    assert abs(np.vdot(px, y).real - np.vdot(x, hy).real) <= bound


SIZEABLE = [
    ((65536,), (0,)),
    ((10007,), (0,)),
    ((3**11,), (0,)),
    ((300, 1024), (1,)),
    ((1024, 300), (0,)),
    ((3, 6000, 20), (1,)),
    ((5000, 7, 7), (1,)),
    ((40, 1009), (1,)),
    ((3, 1009, 40), (1,)),
    ((384, 500), (0, 1)),
    ((48, 50, 64), (0, 1, 2)),
    ((48, 50, 64), (2, 0)),
]


@pytest.mark.parametrize("dtype", REAL + COMPLEX)
@pytest.mark.parametrize(("shape", "dims"), SIZEABLE, ids=str)
def test_sizes_that_need_tiles_and_threads(target, shape, dims, dtype):
    values = random(shape, dtype)
    x = target.put(values)
    real = dtype in REAL
    wanted = (np.fft.rfftn if real else np.fft.fftn)(double(values), axes=dims)
    plan = (target.plan_rfft if real else target.plan_fft)(x, dims)
    target.check(plan * x, wanted)
    target.check(plan.inv * target.put(wanted.astype(plan.output_dtype)), values)
    if not real:
        target.check(plan(x, out=x), wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
@pytest.mark.parametrize(
    ("shape", "dims"), [((64, 256), (1,)), ((3, 120, 40), (1,)), ((32, 48), (0, 1))], ids=str
)
def test_measured_plans(target, shape, dims, dtype, caplog):
    values = random(shape, dtype)
    x = target.put(values)
    plan = (target.plan_rfft if dtype in REAL else target.plan_fft)(x, dims, effort="measure")
    y = plan * x
    target.check(y, (np.fft.rfftn if dtype in REAL else np.fft.fftn)(double(values), axes=dims))
    target.check(plan.inv * y, values)
    response = random([n if axis in dims else 1 for axis, n in enumerate(y.shape)], np.complex64)
    smooth = target.plan_filter(x, response, dims, effort="measure")
    target.check(smooth * x, filtered(values, response, dims))
    assert_close(target.get(x), values)
    assert "disagrees" not in caplog.text
