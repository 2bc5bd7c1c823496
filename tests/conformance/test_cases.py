"""Inputs that break other FFT libraries."""

import itertools

import numpy as np
import pytest

import fftgc
from support import Target, double, random, require


@pytest.mark.parametrize("dtype", [np.complex64, np.float32])
def test_a_threaded_two_dimensional_round_trip_is_scaled_once(target, dtype):
    values = random((2048, 2048), dtype)
    x = target.put(values)
    real = dtype is np.float32
    plan = (target.plan_rfft if real else target.plan_fft)(x, threads=2)
    y = plan * x
    target.check(y, (np.fft.rfftn if real else np.fft.fftn)(double(values)))
    target.check(plan.inv * y, values)
    half = 0.5 * plan
    target.check(half.inv * (half * x), values)


def test_an_inverse_divides_by_the_transformed_lengths_only(target):
    values = random((16, 18))
    target.check(target.ifft(target.put(values), 0), np.fft.ifft(values, axis=0))


def matrix(target, plan):
    """The plan as a real matrix, with complex values interleaved."""
    columns = []
    for unit in np.eye(np.prod(plan.shape) * plan.dtype.itemsize // 8):
        x = unit.view(plan.dtype).reshape(plan.shape)
        argument = target.put(x)
        columns.append(np.ascontiguousarray(target.get(plan * argument)).view(float).ravel())
        np.testing.assert_array_equal(target.get(argument), x)
    return np.transpose(columns)


@pytest.mark.parametrize("shape", [(9,), (10,), (5, 7), (1,), (2,)])
def test_real_adjoints_are_the_transposed_matrices(target, shape):
    forward = target.plan_rfft(target.put(np.zeros(shape)))
    y = target.put(np.zeros(forward.output_shape, complex))
    for plan in (forward, target.plan_irfft(y, shape[-1]), target.plan_brfft(y, shape[-1])):
        dense = matrix(target, plan)
        np.testing.assert_allclose(matrix(target, plan.H), dense.T, rtol=0, atol=1e-14)
        np.testing.assert_allclose(matrix(target, plan.H.H), dense, rtol=0, atol=1e-14)


def test_derived_plans_agree_with_the_dense_matrix(target):
    n = 9
    dft = np.exp(-2j * np.pi * (np.outer(range(n), range(n)) % n) / n)
    z, x = random(n), random(n, float)
    plan = target.plan_fft(target.put(z))
    target.check(plan.inv.inv * target.put(z), dft @ z)
    target.check((2j * plan).inv * target.put(z), np.linalg.solve(2j * dft, z))
    target.check((2j * plan).H * target.put(z), (2j * dft).conj().T @ z)
    target.check(plan.H.inv * target.put(z), np.linalg.solve(dft.conj().T, z))
    plan, y = target.plan_rfft(target.put(x)), dft[:5] @ x
    target.check(plan.inv.inv * target.put(x), y)
    target.check((2 * plan).inv * target.put(y), x / 2)
    target.check(plan.H.inv * target.put((dft[:5].conj().T @ y).real), y)


def test_a_broadcast_input(target):
    values = random(4)
    x = target.xp.broadcast_to(target.put(values), (3, 4))
    for dims in (0, 1, None):
        axes = None if dims is None else (dims,)
        target.check(target.fft(x, dims), np.fft.fftn(np.tile(values, (3, 1)), axes=axes))


def test_fortran_order_on_every_subset_of_dims(target):
    values = random((3, 4, 5))
    arrays = target.put(values), target.xp.asfortranarray(target.put(values))
    for count in range(4):
        for dims in itertools.combinations(range(3), count):
            for made_for, used_on in itertools.product(arrays, repeat=2):
                target.check(target.plan_fft(made_for, dims) * used_on, np.fft.fftn(values, axes=dims))


def test_offset_reversed_and_integer_input(target):
    values = random(65, np.float32)
    target.check(target.rfft(target.put(values)[1:]), np.fft.rfft(double(values[1:])))
    integers = np.arange(30, dtype=np.int16) ** 2
    target.check(target.fft(target.put(integers)[::-1]), np.fft.fft(integers[::-1].astype(float)))


@pytest.mark.parametrize("name", ["mkl", "portable", "mkl_fft"])
def test_swapped_and_misaligned_bytes(name):
    require(name)
    target, values = Target(name), random((6, 10))
    target.check(target.rfft(values.real.astype(">f8")), np.fft.rfftn(values.real))
    misaligned = np.zeros(values.nbytes + 1, np.uint8)[1:].view(complex).reshape(values.shape)
    for x in (values.astype(">c16"), misaligned):
        x[...] = values
        target.check(target.fft(x), np.fft.fftn(values))
        assert target.fft_(x) is x
        target.check(x, np.fft.fftn(values))


@pytest.mark.parametrize("dims", [(1,), (0, 2), (0, 1, 2, 3)])
def test_what_no_single_vendor_call_can_do(target, dims):
    values = random((4, 4, 4, 4))
    target.check(target.fft(target.put(values), dims), np.fft.fftn(values, axes=dims))


def test_more_dimensions_than_any_vendor_takes(target):
    values = random((2,) * 9 + (3,))
    target.check(target.fft(target.put(values)), np.fft.fftn(values))
    target.check(target.fft(target.put(values), range(0, 10, 2)), np.fft.fftn(values, axes=range(0, 10, 2)))


def test_short_transforms_along_a_middle_axis_are_one_pass(target):
    values = random((20000, 7, 7), np.complex64)
    plan = target.plan_fft(target.put(values), 1)
    target.check(plan * target.put(values), np.fft.fft(double(values), axis=1))
    _, only = plan.explain().splitlines()
    assert target.on_host or "direct" not in only  # which on a device would be a launch for each slab


def test_empty_arrays(target):
    result = target.rfft(target.put(np.zeros((0, 2, 16), np.float32)), -1)
    assert (result.shape, result.dtype) == ((0, 2, 9), np.complex64)
    assert target.irfft(result, 16, -1).shape == (0, 2, 16)
    assert target.fft_(result, 1) is result
    assert (target.plan_filter(result, np.ones(9), -1).H * result).shape == (0, 2, 9)
    with pytest.raises(ValueError, match="length is 0"):
        target.fft(target.put(np.zeros((2, 0, 4), complex)), 1)


@pytest.mark.parametrize(
    ("source", "dest"), [(slice(4), slice(1, 5)), (slice(1, 5), slice(4)), (slice(4), slice(3, None, -1))]
)
def test_out_overlaps_the_input(target, source, dest):
    values = random((5, 64))
    b = target.put(values)
    target.check(target.fft(b[source], 1, out=b[dest]), np.fft.fft(values[source]))


def test_a_real_transform_into_its_own_input(target):
    values = random((4, 16), float)
    y = target.put(np.zeros((4, 9), complex))
    x = y.view(float)[:, :16]
    x[...] = target.put(values)
    target.check(target.rfft(x, out=y), np.fft.rfftn(values))
    target.check(target.irfft(y, 16, out=x), values)


def test_a_large_strided_array_is_staged_in_slabs(target):
    values = random((67, 256, 48))
    x = target.put(values)
    with fftgc.memory.limit("4MiB", target.device):
        target.fft_(x[:, :, ::2], 1)
        assert target.stats().peak_workspace_bytes <= 4 << 20
    values[:, :, ::2] = np.fft.fft(values[:, :, ::2], axis=1)
    target.check(x, values)


def test_the_spectrum_survives_its_inverse(target):
    values = random((4, 4, 3))
    y = target.put(values)
    for _ in range(2):
        target.check(target.irfft(y, 4), np.fft.irfftn(values, (4, 4, 4), (0, 1, 2)))
        assert target.get(y).tobytes() == values.tobytes()


@pytest.mark.parametrize("n", [8192, 16384])
def test_the_imaginary_part_of_bin_zero_is_ignored(target, n):
    y = np.zeros(n // 2 + 1, np.complex64)
    y[0], y[-1] = 1 + 100j, 100j
    target.check(target.brfft(target.put(y), n), np.ones(n))


def test_a_spectrum_that_is_not_hermitian(target):
    values = random((8, 5))
    target.check(target.irfft(target.put(values), 8), np.fft.irfft2(values))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_nan_stays_in_its_own_line(target, axis):
    values = np.moveaxis(random((40, 64), np.float32), 1, axis).copy()
    wanted = np.moveaxis(np.fft.rfft(double(values), axis=axis), axis, 1)
    values[5, 5] = np.nan
    got = np.moveaxis(target.get(target.rfft(target.put(values), axis)), axis, 1)
    assert np.isnan(got[5]).any()
    target.check(target.put(np.delete(got, 5, 0)), np.delete(wanted, 5, 0))


@pytest.mark.slow
def test_a_huge_awkward_length(target):
    values = random(2**24 + 1)
    target.check(target.fft(target.put(values)), np.fft.fft(values))


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "axis"), [((2**21 + 3, 1024), 1), ((2**11 + 1, 256, 4096), 1)])
def test_more_than_two_to_the_31_elements_on_a_gpu(shape, axis):
    require("cufft")
    target = Target("cufft")
    x = target.xp.empty(shape, np.complex64)
    values = random((3, *shape[1:]), np.complex64)
    x[...] = target.put(values[0])
    x[-2:] = target.put(values[1:])
    plan = target.plan_fft_(x, axis)
    for step, wanted in (
        (plan, np.fft.fft(double(values), axis=axis)),
        (lambda y: target.ifft_(y, axis), values),
    ):
        step(x)
        target.check(x[-3:], wanted)
        target.check(x[0], wanted[0])
    del x
    fftgc.memory.reclaim(target.device)
