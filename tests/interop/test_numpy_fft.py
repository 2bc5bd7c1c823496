"""``fftgc.numpy_fft`` against ``numpy.fft``, and what it shares with ``fftgc.scipy_fft``."""

import inspect
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fftgc
from fftgc import numpy_fft
from fftgc.interop import compat
from support import assert_close, error, random, require, run_python

TRANSFORMS = [name for name in np.fft.__all__ if not name.endswith(("freq", "shift"))]
NORMS = [None, "backward", "ortho", "forward"]
# Each pads one axis and cuts another, where it has two.
CALLS = [
    ("fft", {"n": 9, "axis": 0, "norm": "ortho"}),
    ("ifft", {"n": 3}),
    ("rfft", {"n": 7, "norm": "forward"}),
    ("irfft", {"n": 13}),
    ("hfft", {"n": 5, "axis": 0}),
    ("ihfft", {"n": 8}),
    ("fft2", {"s": (6, 3)}),
    ("ifftn", {"s": (3, 7, 2), "axes": (1, 0, 1)}),
    ("rfftn", {"s": (3, 6), "axes": (1, 0)}),
    ("irfft2", {"s": (6, 5), "norm": "ortho"}),
    ("fftshift", {"axes": (0, 1, 1)}),
]


def input_for(name, shape=(4, 5)):
    return random(shape, np.float64 if name.startswith(("rfft", "ihfft")) else np.complex128)


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def outcome(function, *args, **options):
    try:
        return function(*args, **options)
    except (TypeError, ValueError, IndexError, NotImplementedError) as refusal:
        return refusal


@pytest.fixture(params=["torch", "torch-cuda", "dpnp", "cupy", "dask"])
def foreign(request):
    """Functions to and from the arrays of a library other than NumPy."""
    require({"dpnp": "sycl", "cupy": "cufft", "torch-cuda": "cufft"}.get(request.param, request.param))
    library = require(request.param.partition("-")[0])
    if request.param == "dask":
        import dask.array

        return lambda x: dask.array.from_array(x, 3), lambda x: x.compute(scheduler="synchronous")
    if request.param in ("dpnp", "cupy"):
        return library.array, library.asnumpy
    device = "cuda" if "cuda" in request.param else "cpu"
    if device == "cuda" and not library.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return lambda x: library.tensor(x, device=device), lambda x: x.cpu().numpy()


def test_names_and_signatures():
    assert {name for name in dir(numpy_fft) if name[0] != "_"} == {*numpy_fft.__all__} == {*np.fft.__all__}
    for name in np.fft.__all__:
        assert parameters(getattr(numpy_fft, name)) == parameters(getattr(np.fft, name))


def test_imports_neither_scipy_nor_dask():
    run_python("""
        import sys, fftgc.numpy_fft, fftgc.scipy_fft
        fftgc.numpy_fft.fft([1, 2], 4), fftgc.scipy_fft.fft([1, 2], 4)
        assert not {"scipy", "dask", "torch"} & set(sys.modules)
    """)


@settings(max_examples=300)
@given(st.data())
def test_any_call_matches_numpy_without_calling_it(data):
    name = data.draw(st.sampled_from(TRANSFORMS))
    shape = data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=3))
    axis, length = st.integers(-len(shape), len(shape) - 1), st.integers(1, 9)
    if name.endswith("fft"):
        args = data.draw(st.none() | length), data.draw(axis)
    else:
        axes = data.draw(st.lists(axis, min_size=1, max_size=4))
        lengths = st.lists(length | st.just(-1), min_size=len(axes), max_size=len(axes))
        args = data.draw(st.none() | lengths), axes
    x, norm = input_for(name, shape), data.draw(st.sampled_from(NORMS))
    wanted, before = outcome(getattr(np.fft, name), x, *args, norm), x.copy()
    if isinstance(wanted, Exception):
        assert type(outcome(getattr(numpy_fft, name), x, *args, norm)) is type(wanted)
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compat, "_NUMPY", {})
        got = getattr(numpy_fft, name)(x, *args, norm)
    assert got.dtype == wanted.dtype
    assert_close(got, wanted)
    assert np.array_equal(x, before) and not np.may_share_memory(got, x)


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", ">f8", "g", "c8", "c16", "G", "O", "U3"])
def test_dtypes(dtype):
    x = np.arange(20).reshape(4, 5).astype(dtype)
    for name in TRANSFORMS:
        got, wanted = outcome(getattr(numpy_fft, name), x), outcome(getattr(np.fft, name), x)
        assert type(got) is type(wanted)
        if not isinstance(wanted, Exception):
            assert got.dtype == wanted.dtype
            exact = getattr(np.fft, name)(x.astype("G" if x.dtype.kind == "c" else "g"))
            assert np.linalg.norm(got - exact) <= 8 * np.finfo(got.dtype).eps * np.linalg.norm(exact)


@pytest.mark.parametrize("name", ["fft", "irfft", "ihfft", "rfftn", "ifft2"])
def test_large_arrays_in_any_layout(name):
    x = input_for(name, (300, 200))
    for array in (x.T, x[::-2], x.real):
        assert_close(getattr(numpy_fft, name)(array), getattr(np.fft, name)(array))


def test_array_likes():
    x = random((2, 4), np.float64)
    for like in [x.tolist(), np.ma.masked_less(x, 0), x.view(np.recarray)]:
        got = numpy_fft.rfft(like, np.int64(6))
        assert type(got) is np.ndarray
        assert_close(got, np.fft.rfft(x, 6))
    assert numpy_fft.fftn(x, axes=()) is x
    assert numpy_fft.rfft(np.ones((0, 4)), 6).shape == (0, 4)
    assert not numpy_fft.fft(np.ones((2, 0)), 3).any()


@pytest.mark.parametrize("name", TRANSFORMS)
def test_out(name):
    x, function = input_for(name), getattr(numpy_fft, name)
    wanted = getattr(np.fft, name)(x)
    narrow = "c8" if wanted.dtype.kind == "c" else "f4"
    for out in [np.zeros_like(wanted), np.zeros_like(wanted, order="F")[::-1], wanted.astype(narrow) * 0]:
        assert function(x, out=out) is out
        assert_close(out, wanted)


BAD = [
    ("fft", {"n": 0}),
    ("fft", {"n": -1}),
    ("fft", {"n": 5.0}),
    ("fft", {"axis": 2}),
    ("fft", {"axis": (0,)}),
    ("fft", {"norm": "unit"}),
    ("rfft", {}),
    ("ihfft", {}),
    ("fft2", {"s": (4,)}),
    ("fft2", {"s": (4, 0)}),
    ("fft2", {"s": (4.0, 5.0)}),
    ("fftn", {"axes": (0, -3)}),
    ("irfftn", {"axes": ()}),
    ("fftshift", {"axes": 2}),
]


@pytest.mark.parametrize(("name", "options"), BAD)
def test_refusals_are_numpys_on_every_kind_of_array(foreign, name, options):
    x = random((4, 5))
    refusal = outcome(getattr(np.fft, name), x, **options)
    kinds = tuple(kind for kind in (TypeError, ValueError, IndexError) if isinstance(refusal, kind))
    for array in (x, foreign[0](x)):
        with pytest.raises(kinds):
            getattr(numpy_fft, name)(array, **options)


@pytest.mark.parametrize("options", [{"s": (3, 4)}, {"s": (None, 4), "axes": (0, 1)}])
def test_deprecated_forms_warn_at_every_call(options):
    x = random((4, 5))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [outcome(module.fftn, x, **options) for module in (np.fft, numpy_fft, numpy_fft)]
    assert [warning.category for warning in caught] in ([], [caught and caught[0].category] * 3)
    assert type(results[0]) is type(results[2])
    if isinstance(results[0], np.ndarray):
        assert_close(results[2], results[0])


@pytest.mark.parametrize(("name", "options"), CALLS)
def test_other_arrays(foreign, name, options):
    put, get = foreign
    x = input_for(name)
    array = put(x)
    got = getattr(numpy_fft, name)(array, **options)
    assert type(got) is type(array) and getattr(got, "device", None) == getattr(array, "device", None)
    assert_close(get(got), getattr(np.fft, name)(x, **options))
    assert np.array_equal(get(array), x)


def test_other_arrays_dtypes_and_out(foreign):
    put, get = foreign
    for name, dtype in [("fft", "i4"), ("ihfft", "f4"), ("hfft", "f8"), ("irfft", "c8")]:
        x = np.arange(6).astype(dtype)
        got, wanted = get(getattr(numpy_fft, name)(put(x), 16)), getattr(np.fft, name)(x, 16)
        assert got.dtype == wanted.dtype and error(got, wanted) < 8 * np.finfo(got.dtype).eps
    x = random(6, np.float64)
    with pytest.raises(TypeError):
        numpy_fft.fft(put(x), out=np.zeros(6, complex))
    with pytest.raises(TypeError):
        numpy_fft.fft(put(x), out=put(x))
    if not hasattr(put(x), "dask"):
        for name, dtype in [("rfft", "c16"), ("rfft", "c8"), ("ihfft", "c16")]:
            out = put(np.zeros(5, dtype))
            assert getattr(numpy_fft, name)(put(x), 8, out=out) is out
            assert_close(get(out), getattr(np.fft, name)(x, 8))


def test_an_unknown_device_array_is_not_copied_to_the_host():
    class OnDevice:
        def __dlpack_device__(self):
            return 2, 0

        def __array__(self, *args, **options):
            raise AssertionError("copied")

    for function in (numpy_fft.fft, numpy_fft.fftshift, fftgc.scipy_fft.fft):
        with pytest.raises(TypeError, match="device"):
            function(OnDevice())


@pytest.mark.parametrize(("name", "options"), CALLS)
def test_gradients(name, options):
    torch = require("torch")
    x = torch.tensor(input_for(name), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: getattr(numpy_fft, name)(x, **options), [x], fast_mode=True)


def test_the_norm_needs_no_pass_and_no_handle_of_its_own():
    x = random((3, 48))
    fftgc.fft(x, 1)
    before = fftgc.memory.stats()
    for norm in NORMS:
        numpy_fft.ifft(x, norm=norm)
    after = fftgc.memory.stats()
    assert (after.commits, after.cache_hits) == (before.commits, before.cache_hits + len(NORMS))
