"""Plans in the solvers of ``scipy.sparse.linalg``."""

import pickle

import numpy as np
import pytest

import fftgc
from support import assert_close, error, random, require

SHAPE = (3, 5)


@pytest.fixture(autouse=True)
def linalg():
    require("scipy")
    import scipy.sparse.linalg

    return scipy.sparse.linalg


def interleaved(z):
    return np.stack([z.real, z.imag], -1).ravel()


def case(target, kind, real=np.float64):
    """A plan, and its matrix as NumPy gives it."""
    x, z = target.put(np.zeros(SHAPE, real)), target.put(np.zeros(SHAPE, np.result_type(real, 1j)))
    full, half = 3 + random(SHAPE, seed=1) / 2, 3 + random((3, 3), seed=1) / 2
    fft, shaped = np.fft, lambda v: v.reshape(3, -1)
    make, columns, product = {
        "fft": (lambda: 2j * target.plan_fft(z, 0), 15, lambda v: 2j * fft.fft(shaped(v), axis=0)),
        "in place": (lambda: target.plan_ifft_(z), 15, lambda v: fft.ifft2(shaped(v))),
        "rfft": (lambda: target.plan_rfft(x), 15, lambda v: interleaved(fft.rfft2(shaped(v)))),
        "irfft": (
            lambda: target.plan_rfft(x).inv,
            18,
            lambda v: fft.irfft2(shaped(v[::2] + 1j * v[1::2]), SHAPE),
        ),
        "filter": (lambda: target.plan_filter(z, full), 15, lambda v: fft.ifft2(full * fft.fft2(shaped(v)))),
        "real filter": (
            lambda: target.plan_filter(x, half),
            15,
            lambda v: fft.irfft2(half * fft.rfft2(shaped(v)), SHAPE),
        ),
    }[kind]
    return make(), np.stack([product(v).ravel() for v in np.eye(columns)], 1)


KINDS = ["fft", "in place", "rfft", "irfft", "filter", "real filter"]


@pytest.mark.parametrize("kind", KINDS)
def test_acts_as_its_matrix(target, kind):
    p, matrix = case(target, kind)
    operator = p.as_linear_operator()
    p.close()
    assert (operator.shape, operator.dtype) == (matrix.shape, matrix.dtype)
    for ours, theirs in [(operator, matrix), (operator.H, matrix.conj().T), (operator.T, matrix.T)]:
        n = theirs.shape[1]
        vectors = [random(n), random(n, float), random((n, 1)), random((n, 3)), random(2 * n, float)[::-2]]
        for v in [*vectors, np.arange(n), random(n, ">f8")]:
            before, got = v.copy(), ours @ v
            assert type(got) is np.ndarray and got.dtype == (theirs @ v).dtype
            assert_close(got, theirs @ v)
            assert np.array_equal(v, before) and not np.may_share_memory(got, v)
    with pytest.raises(ValueError):
        operator @ np.ones(14)


@pytest.mark.parametrize("kind", ["fft", "rfft", "irfft"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_single_precision_takes_wider_vectors(target, kind, dtype):
    p, matrix = case(target, kind, np.float32)
    operator, v = p.as_linear_operator(), random(matrix.shape[1], dtype)
    assert operator.dtype == ("c8" if kind == "fft" else "f4")
    assert (operator @ v).dtype == np.result_type(operator.dtype, dtype)
    assert error(operator @ v, matrix @ v) < 1e-6


@pytest.mark.parametrize("kind", ["rfft", "irfft", "filter", "real filter"])
def test_solvers(target, linalg, kind):
    p, matrix = case(target, kind)
    operator, b = p.as_linear_operator(), random(len(matrix), matrix.dtype)
    wanted = np.linalg.lstsq(matrix, b)[0]
    assert error(linalg.lsqr(operator, b, atol=1e-13, btol=1e-13)[0], wanted) < 1e-10
    solution, status = linalg.cg(operator.H @ operator, operator.H @ b, rtol=1e-12)
    assert status == 0 and error(solution, wanted) < 1e-10
    largest = linalg.svds(operator, 1, v0=random(15, matrix.dtype), return_singular_vectors=False)
    assert error(largest, np.linalg.svd(matrix, compute_uv=False)[:1]) < 1e-10


def test_pickles():
    operator, v = fftgc.plan_rfft(np.empty(SHAPE)).as_linear_operator(), random(15, float)
    assert_close(pickle.loads(pickle.dumps(operator)) @ v, operator @ v)
