"""The cosine and sine transforms, against SciPy's."""

import numpy as np
import pytest
import scipy.fft
from catalog import check_adjoint, examples

import fftgc.scipy_fft
from support import assert_close, double, random, require

NAMES = ["dct", "idct", "dst", "idst"]
TYPES = [1, 2, 3, 4]


def wanted(name, x, dims, type, norm=None):
    return getattr(scipy.fft, name + "n")(double(x), type, axes=dims, norm=norm)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", NAMES)
def test_values_inverse_and_in_place(target, name, type):
    cases = [
        ((2,), None, "d", None),
        ((3, 16), -1, "f", "backward"),
        ((7, 2, 6), (2, 0), "d", "ortho"),
        ((9, 4), 0, "D", "forward"),
        ((5, 3), None, "F", "ortho"),
    ]
    for shape, dims, dtype, norm in examples(target, cases, NAMES.index(name)):
        values = random(shape, dtype)
        x, right = target.put(values), wanted(name, values, dims, type, norm)
        y = getattr(target, name)(x, dims, type=type, norm=norm)
        assert y.dtype == dtype
        target.check(y, right)
        plan = getattr(target, f"plan_{name}")(x, dims, type=type, norm=norm)
        target.check(plan.inv * y, values)
        assert getattr(target, name)(x, dims, type=type, norm=norm, out=x) is x
        target.check(x, right)
        assert plan.inv(x, out=x) is x
        target.check(x, values)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", ["dct", "dst"])
def test_the_adjoints_are_exact(target, name, type):
    for shape, norm in ((2, 3), None), ((4,), "ortho"):
        plan = getattr(target, f"plan_{name}")(target.put(np.zeros(shape)), type=type, norm=norm)
        check_adjoint(target, plan)
        check_adjoint(target, plan.inv)


@pytest.mark.parametrize("type", TYPES)
def test_lengths_of_one_and_empty_batches(target, type):
    x = random((1, 3, 1), np.float64)
    for name in NAMES[2 * (type == 1) :]:
        for norm in None, "ortho":
            target.check(
                getattr(target, name)(target.put(x), type=type, norm=norm), wanted(name, x, None, type, norm)
            )
    assert target.dct(target.put(np.zeros((0, 4))), 1, type=type).shape == (0, 4)
    target.check(target.dct(target.put(x), (), type=type), x)


def test_the_default_is_type_2_over_every_axis_and_integers_are_double(target):
    x = np.arange(12, dtype=np.int16).reshape(3, 4)
    y = target.dst(target.put(x))
    assert y.dtype == np.float64
    target.check(y, scipy.fft.dstn(x.astype(float), 2))


@pytest.mark.parametrize(
    ("error", "shape", "options"),
    [
        (ValueError, (4,), {"type": 0}),
        (ValueError, (4,), {"type": 5}),
        (TypeError, (4,), {"type": 2.0}),
        (ValueError, (4,), {"norm": "unitary"}),
        (ValueError, (4, 1), {"type": 1}),
        (ValueError, (0,), {}),
        (ValueError, (4,), {"dims": (0, 0)}),
    ],
)
def test_bad_arguments(target, error, shape, options):
    x = target.put(np.ones(shape))
    with pytest.raises(error):
        target.dct(x, out=x, **options)
    target.check(x, np.ones(shape))


@pytest.fixture(params=["numpy", "dpnp", "cupy", "torch", "dask"])
def arrays(request):
    """How to make an array of a library, and how to fetch one."""
    name = request.param
    require({"dpnp": "sycl", "cupy": "cufft"}.get(name, name))
    if name == "dask":
        import dask.array as da

        return lambda x: da.from_array(x, 3), lambda x: x.compute()
    xp = __import__(name)
    return xp.asarray, getattr(xp, "asnumpy", np.asarray)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", NAMES)
def test_scipy_fft_takes_every_kind_of_array(arrays, monkeypatch, name, type):
    put, get = arrays
    for suffix, dtype, options in [
        ("", "f", {}),
        ("", "D", {"n": 7, "axis": 0, "norm": "forward", "orthogonalize": True}),
        ("n", "d", {"s": (3, 6), "axes": (1, 0), "norm": "ortho"}),
        ("n", "d", {"norm": "ortho", "orthogonalize": False, "overwrite_x": True}),
    ]:
        values = random((4, 5), dtype)
        # Part by part, since SciPy itself forgets ``orthogonalize`` for complex input.
        real, imag = (
            getattr(scipy.fft, name + suffix)(double(part), type, **options)
            for part in (values.real, values.imag)
        )
        right, x = real + 1j * imag, put(values.copy())
        with monkeypatch.context() as patch:
            patch.delattr(scipy.fft, name + suffix)  # so that fftgc must compute it
            y = getattr(fftgc.scipy_fft, name + suffix)(x, type, **options)
        assert y.__class__ is x.__class__ and get(y).dtype == dtype
        assert_close(get(y), right)
