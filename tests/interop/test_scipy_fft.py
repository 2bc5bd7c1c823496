"""``fftgc.scipy_fft`` against ``scipy.fft``, imported and as its backend."""

import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_numpy_fft import NORMS, foreign, input_for, outcome, parameters  # noqa: F401

import fftgc
from fftgc import scipy_fft
from fftgc.interop import compat
from support import assert_close, random, require, run_python

TRANSFORMS = [
    i + kind + "fft" + rank for i in ("", "i") for kind in ("", "r", "h") for rank in ("", "2", "n")
]


@pytest.fixture(autouse=True, scope="module")
def original():
    require("scipy")
    import scipy.fft

    return scipy.fft


@pytest.fixture
def as_backend(original):
    if not hasattr(original, "set_backend"):
        pytest.skip("this SciPy has no backends")
    with original.set_backend(scipy_fft, only=True):
        yield original


def uses():
    stats = fftgc.memory.stats()
    return stats.commits + stats.cache_hits


def test_names_and_signatures(original):
    assert {name for name in dir(scipy_fft) if name[0] != "_"} == set(scipy_fft.__all__)
    for name in original.__all__:
        function = getattr(scipy_fft, name)
        assert function.__doc__ and parameters(function) == parameters(getattr(original, name))
    assert pickle.loads(pickle.dumps([scipy_fft.fft, scipy_fft.dct])) == [scipy_fft.fft, scipy_fft.dct]


@settings(max_examples=300)
@given(data=st.data())
def test_any_call_matches_scipy_without_calling_it(original, data):
    name = data.draw(st.sampled_from(TRANSFORMS))
    shape = data.draw(st.lists(st.integers(2, 6), min_size=1, max_size=3))
    axis, length = st.integers(-len(shape), len(shape) - 1), st.integers(1, 9)
    if name.endswith("fft"):
        args = data.draw(st.none() | length), data.draw(axis)
    else:
        axes = data.draw(st.lists(axis, min_size=1, unique_by=lambda axis: axis % len(shape)))
        lengths = data.draw(st.lists(length | st.just(-1), min_size=len(axes), max_size=len(axes)))
        forms = [(lengths, axes), (None, axes), (lengths, None), (None, None), (lengths[0], axes[0])]
        args = data.draw(st.sampled_from(forms))
    x, norm = input_for(name, shape), data.draw(st.sampled_from(NORMS))
    overwrite, before = data.draw(st.booleans()), x.copy()
    wanted = getattr(original, name)(x, *args, norm)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(compat, "in_scipy")
        got = getattr(scipy_fft, name)(x, *args, norm, overwrite)
    assert got.dtype == wanted.dtype
    assert_close(got, wanted)
    assert overwrite or np.array_equal(x, before)


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", ">f8", "g", "c8", "c16", "G", "O"])
def test_dtypes(original, dtype):
    x = np.arange(20).reshape(4, 5).astype(dtype)
    for name in TRANSFORMS:
        got, wanted = outcome(getattr(scipy_fft, name), x), outcome(getattr(original, name), x)
        assert type(got) is type(wanted)
        if not isinstance(wanted, Exception):
            assert got.dtype == wanted.dtype
            assert np.linalg.norm(got - wanted) <= 8 * np.finfo(got.dtype).eps * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("fft", {"workers": 0}, ValueError),
        ("fft", {"workers": -os.cpu_count() - 1}, ValueError),
        ("fft", {"plan": object()}, NotImplementedError),
        ("fft", {"axis": 2}, IndexError),
        ("fftn", {"axes": (0, -2)}, ValueError),
        ("fftn", {"axes": 2}, ValueError),
        ("fftn", {"s": (2, 2, 2)}, ValueError),
        ("fftn", {"s": (2.0, 2.0)}, ValueError),
        ("hfftn", {"axes": ()}, ValueError),
        ("ihfft2", {}, TypeError),
    ],
)
def test_refusals_are_scipys_on_every_kind_of_array(original, foreign, name, options, kind):  # noqa: F811
    x = random((4, 5))
    for module, array in [(original, x), (scipy_fft, x), (scipy_fft, foreign[0](x))]:
        with pytest.raises(kind):
            getattr(module, name)(array, **options)


@pytest.mark.parametrize("name", ["fftn", "hfft2", "ihfftn"])
def test_other_arrays(original, foreign, name):  # noqa: F811
    put, get = foreign
    x = input_for(name)
    for s in (None, (3, 8)):
        got = getattr(scipy_fft, name)(put(x), s, overwrite_x=True, workers=2)
        assert type(got) is type(put(x))
        assert_close(get(got), getattr(original, name)(x, s))


def test_overwrite_x_saves_the_result_when_it_can():
    x = random(16)
    wanted, frozen = np.fft.fft(x), np.broadcast_to(x, x.shape)
    assert_close(scipy_fft.fft(frozen, overwrite_x=True), wanted)
    assert scipy_fft.fft(x, overwrite_x=True) is x
    assert_close(x, wanted)


def test_workers_become_threads(original, monkeypatch):
    seen, recipe = [], compat.operator_for
    monkeypatch.setattr(compat, "operator_for", lambda *args: seen.append(args[-2]) or recipe(*args))
    x = random(8)
    for workers in (None, 3, -1):
        scipy_fft.fft(x, workers=workers)
    with scipy_fft.set_workers(2):
        assert original.get_workers() == scipy_fft.get_workers() == 2
        scipy_fft.fftn(x)
    with original.set_workers(4):
        scipy_fft.fft(x)
    assert seen == [1, 3, os.cpu_count(), 2, 4]


def test_what_is_left_to_scipy(original):
    x = random((4, 6), np.float64)
    assert np.array_equal(scipy_fft.fht(x, 1, 0.5, bias=0.1), original.fht(x, 1, 0.5, bias=0.1))
    assert np.array_equal(scipy_fft.ifht(A=x, dln=1, mu=0.5), original.ifht(x, 1, 0.5))
    with pytest.raises(TypeError):
        scipy_fft.fht()


def test_cosine_and_sine_transforms_take_scipys_arguments(original):
    x = random((4, 6), np.float64)
    assert_close(scipy_fft.dct(x, 3, axis=0), original.dct(x, 3, axis=0))
    assert_close(scipy_fft.idstn(x=x, norm="ortho"), original.idstn(x, norm="ortho"))
    with pytest.raises(TypeError):
        scipy_fft.dct()


def test_nothing_is_moved_to_the_host_for_scipy(original, foreign):  # noqa: F811
    put, get = foreign
    x = random(6, np.float64)
    array = put(x)
    assert_close(get(scipy_fft.dct(array)), original.dct(x))
    if getattr(array, "is_cpu", False):  # a torch tensor that is there already
        assert_close(get(scipy_fft.fht(array, 1, 0.5)), original.fht(x, 1, 0.5))
        array.requires_grad_()
    with pytest.raises(TypeError, match="yourself"):
        scipy_fft.fht(array, 1, 0.5)


def test_as_backend(as_backend):
    import scipy.signal

    x, before = random(40, np.float64), uses()
    assert_close(as_backend.rfft(x=x, n=50, norm="ortho"), np.fft.rfft(x, 50, norm="ortho"))
    assert uses() == before + 1
    assert_close(scipy.signal.fftconvolve(x, x[:9]), np.convolve(x, x[:9]))
    assert uses() == before + 4
    assert as_backend.fft(x.astype("g")).dtype == "G"
    assert_close(as_backend.idct(as_backend.dct(x)), x)
    assert_close(as_backend.ifht(as_backend.fht(x, 1, 0.5), 1, 0.5), x)


def test_as_backend_on_other_arrays(as_backend, foreign):  # noqa: F811
    put, get = foreign
    x = random((4, 5))
    assert_close(get(as_backend.fft2(put(x))), np.fft.fft2(x))


def test_as_global_backend(as_backend):
    run_python("""
        import threading, numpy as np, scipy.fft, fftgc
        scipy.fft.set_global_backend(fftgc.scipy_fft)
        thread = threading.Thread(target=scipy.fft.fft, args=[np.ones(8)])
        thread.start(), thread.join()
        assert fftgc.memory.stats().commits == 1
        assert scipy.fft.dct(np.ones(4))[0] == 8 and scipy.fft.fft(np.ones(4, "g"))[0] == 4
    """)


def test_as_backend_it_declines_what_is_not_its_own(original):
    strict, x = require("array_api_strict"), np.ones(4)
    with original.set_backend(scipy_fft):
        assert scipy_fft.__ua_function__(original.dct, (x,), {})[0] == 8
        assert scipy_fft.__ua_function__(original.fht, (x, 1, 0), {}) is NotImplemented
        assert scipy_fft.__ua_function__(original.rfft, (), {"x": strict.ones(4)}) is NotImplemented
        assert scipy_fft.__ua_function__(original.rfft, ([1, 2],), {})[0] == 3


@pytest.mark.parametrize("array_api", ["", "1"])
def test_setting_the_backend_breaks_no_call_that_worked(original, array_api):
    for name in ("array_api_strict", "dask"):
        require(name)
    code = """
        import importlib.util, warnings
        import array_api_strict, dask.array, numpy as np, scipy.fft as fft, fftgc
        from support import assert_close, random

        warnings.simplefilter("ignore")
        x = random((4, 6), float)
        lazy = dask.array.from_array(x, (2, 6))
        calls = [
            lambda: fft.rfft(array_api_strict.asarray(x)),
            lambda: fft.dct(array_api_strict.asarray(x)),
            lambda: fft.dct(lazy),
            lambda: fft.idstn(x=lazy),
            lambda: fft.fht(lazy, 1.0, 0.5),
            lambda: fft.fft(lazy.astype("g")),
            lambda: fft.irfftn(lazy[:, :1]),
        ]
        if importlib.util.find_spec("jax"):
            import jax
            calls.append(lambda: jax.jit(fft.rfft)(x))

        def outcome(call):
            try:
                return call()
            except Exception as error:
                return error

        alone = [outcome(call) for call in calls]
        assert not any(isinstance(each, Exception) for each in alone[:4])

        def compare():
            for call, wanted in zip(calls, alone):
                if not isinstance(wanted, Exception):
                    assert type(got := call()) is type(wanted), (got, wanted)
                    assert_close(np.asarray(got), np.asarray(wanted))

        for only in (False, True):
            with fft.set_backend(fftgc.scipy_fft, only=only):
                compare()
        fft.set_global_backend(fftgc.scipy_fft)
        compare()
    """
    run_python(code, env={"SCIPY_ARRAY_API": array_api, "JAX_PLATFORMS": "cpu"})


def test_without_scipys_backends(original, monkeypatch):
    monkeypatch.delattr(original, "set_backend", raising=False)
    assert scipy_fft.dct(np.ones(4))[0] == 8
    assert not hasattr(scipy_fft, "set_backend")


def test_without_scipy():
    run_python("""
        import sys, pytest
        sys.modules["scipy"] = None
        import fftgc.scipy_fft
        assert fftgc.scipy_fft.rfft([1, 2])[0] == 3
        with pytest.raises(fftgc.BackendUnavailableError, match="install SciPy"):
            fftgc.scipy_fft.fht([1, 2], 1, 0)
    """)
