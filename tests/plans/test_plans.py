"""The plan interface: attributes, algebra, refusals, closing, copying and pickling."""

import copy
import gc
import math
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest

import fftgc
from fftgc.run import measure
from support import TESTS, assert_close, random, run_python


def test_attributes_and_text(target):
    x = target.put(random((4, 6, 9), np.float32))
    plan = target.plan_rfft(x, (-1, 0))
    assert isinstance(plan, fftgc.Plan)
    assert (plan.shape, plan.dtype, plan.dims) == ((4, 6, 9), np.float32, (2, 0))
    assert (plan.output_shape, plan.output_dtype) == ((3, 6, 9), np.complex64)
    assert (plan.inplace, plan.backend, plan.device) == (False, target.name, target.device)
    assert fftgc.fftdims(plan) == plan.dims
    assert plan.workspace_bytes > 0
    assert (
        repr(plan)
        == f"<fftgc rfft plan for float32 (4, 6, 9) along (2, 0) on {plan.device} with {target.name}>"
    )
    assert "irfft" in repr(plan.inv) and "0.5 * rfft" in repr(0.5 * plan)
    assert "real-to-complex" in plan.explain() and "scaled" in plan.inv.explain()


def test_every_way_to_apply_a_plan(target):
    values = random((5, 8))
    x, wanted = target.put(values), np.fft.fft(values)
    plan, y, back = target.plan_fft(x, 1), target.put(values), target.put(wanted)
    for result in (plan * x, plan @ x, plan(x), fftgc.inv(plan.inv) * x, fftgc.adjoint(plan.H) * x):
        target.check(result, wanted)
    assert plan * x is not plan * x
    assert fftgc.mul_(y, plan, x) is y
    assert fftgc.ldiv_(back, plan, y) is back
    target.check(back, values)
    for scaled in (0.5 * plan, plan * 0.5, np.float32(0.5) * plan, plan * np.float64(0.25) * 2):
        target.check(scaled * x, wanted / 2)


def test_derived_plans_share_the_descriptor_and_commit_nothing(target):
    x = target.put(random((6, 10), float))
    plan = target.plan_rfft(x)
    y, commits = plan * x, target.stats().commits
    for derived in (plan.inv, plan.H, 2 * plan.inv):
        assert derived.descriptor is plan.descriptor
        derived * y
    assert target.stats().commits == commits


def test_a_scale_never_changes_the_dtype(target):
    values = random(8, np.complex64)
    result = (np.complex128(1 + 2j) * target.plan_fft(target.put(values))) * target.put(values)
    assert result.dtype == np.complex64
    target.check(result, (1 + 2j) * np.fft.fft(values.astype(complex)))


@pytest.mark.parametrize(
    ("given", "result"),
    [("?", "c16"), ("i1", "c16"), ("u8", "c16"), ("f2", "c8"), ("f4", "c8"), ("f8", "c16"), ("c8", "c8")],
)
def test_precision(target, given, result):
    values = np.array([1, 0, 1, 1, 0], given)
    y = target.fft(target.put(values))
    assert y.dtype == result == target.plan_fft(target.put(values)).dtype
    target.check(y, np.fft.fft(values.astype(complex)))


def test_no_dims_is_a_copy(target):
    values = random((3, 4))
    x = target.put(values)
    assert target.fft(x, ()) is not x
    target.check((3 * target.plan_ifft(x, ())) * x, 3 * values)
    target.check(target.fft(target.put(np.array(2.0))), np.array(2.0))


def test_in_place_plans_stay_in_place(target):
    values = random((4, 6))
    x = target.put(values)
    plan = target.plan_fft_(x)
    for each in (plan, plan.inv, 2j * plan, plan.H):
        assert each.inplace and each * x is x
    target.check(x, 48j * values)
    assert plan(x, out=x) is x


def test_refused_calls_write_nothing(target):
    values = random((4, 6))
    x, plan, inplace = (
        target.put(values),
        target.plan_fft(target.put(values)),
        target.plan_fft_(target.put(values)),
    )
    real, single = target.put(values.real), target.put(values.astype(np.complex64))
    refusals = [
        (TypeError, "complex128", lambda: inplace * real),
        (TypeError, "complex128", lambda: inplace * single),
        (TypeError, "complex", lambda: target.fft_(real)),
        (ValueError, "no other out", lambda: inplace(x, out=target.put(values))),
        (ValueError, "shape", lambda: plan * x[:3]),
        (ValueError, "shape", lambda: inplace * x[:3]),
        (ValueError, "shape", lambda: plan(x, out=x[:3])),
        (TypeError, "dtype", lambda: plan(x, out=single)),
        (TypeError, "lose data", lambda: target.plan_fft(single) * x),
        (TypeError, "lose data", lambda: target.plan_rfft(real) * x),
        (TypeError, "out must be", lambda: plan(x, out=values.tolist())),
        (ValueError, "overlaps itself|read-only", lambda: plan(x, out=target.xp.broadcast_to(x[0], (4, 6)))),
        (TypeError, "scalar|supported type", lambda: x * plan),
        (ValueError, "shape", lambda: plan * target.plan_fft(x[:3])),
        (TypeError, "real scale", lambda: 1j * target.plan_rfft(real)),
        (ValueError, "no inverse", lambda: (0 * plan).inv),
        (TypeError, "real input", lambda: target.rfft(x)),
        (ValueError, "at least one", lambda: target.rfft(real, ())),
        (ValueError, "10 or 11", lambda: target.irfft(x, 12)),
        (TypeError, "integer", lambda: target.irfft(x, 10.0)),
        (ValueError, "twice", lambda: target.fft_(x, (1, -1))),
        (np.exceptions.AxisError, "out of bounds", lambda: target.fft_(x, 2)),
        (TypeError, "integer", lambda: target.fft_(x, 1.0)),
        (ValueError, "threads", lambda: target.fft_(x, threads=0)),
        (ValueError, "effort", lambda: target.fft_(x, effort="patient")),
        (ValueError, "backend", lambda: fftgc.fft_(x, backend="fftw")),
        (TypeError, "never moves", lambda: fftgc.fft_(x, backend="cufft" if target.on_host else "mkl")),
    ]
    for kind, words, call in refusals:
        with pytest.raises(kind, match=words):
            call()
        np.testing.assert_array_equal(target.get(x), values)
        np.testing.assert_array_equal(target.get(real), values.real)
        np.testing.assert_array_equal(target.get(single), values.astype(np.complex64))


def test_an_array_on_another_device_is_refused(target):
    if target.on_host:
        plan = fftgc.plan_fft(np.ones(4))
        function, state = plan.__reduce__()
        plan, x = function({**state[0], "device": "cuda:7"}), np.ones(4, complex)
    else:
        plan, x = target.plan_fft(target.put(np.ones(4))), np.ones(4, complex)
        with pytest.raises(TypeError, match="cpu"):
            fftgc.plan_fft(x) * target.put(x)
        with pytest.raises(TypeError, match="out must be"):
            plan(target.put(x), out=x)
    with pytest.raises(TypeError, match=plan.device):
        plan * x


def test_read_only_arrays():
    x = random(8)
    x.flags.writeable = False
    for _ in range(2):  # the second time, the handle is known and the call is as short as it gets
        assert_close(fftgc.fft(x), np.fft.fft(x))
        fftgc.fft_(x.copy())
        for call in (lambda: fftgc.fft_(x), lambda: fftgc.plan_fft_(x) * x, lambda: fftgc.fft(x + 1, out=x)):
            with pytest.raises(ValueError, match="read-only"):
                call()


def test_strides_that_interleave():
    block = np.zeros(20, complex)
    apart, clashing = (np.lib.stride_tricks.as_strided(block, (3, 2), (32, 16 * k)) for k in (3, 4))
    x = random((3, 2))
    assert_close(fftgc.fft(x, out=apart), np.fft.fft2(x))
    with pytest.raises(ValueError, match="overlaps itself"):
        fftgc.fft(x, out=clashing)


def test_array_likes_and_subclasses():
    class Tagged(np.ndarray):
        pass

    for x in ([1, 2, 3], (1, 2, 3), range(1, 4), np.array([1, 2, 3]).view(Tagged)):
        for y in (fftgc.fft(x), fftgc.plan_fft(np.empty(3)) * x):
            assert type(y) is np.ndarray
            assert_close(y, np.fft.fft([1, 2, 3]))
    tagged = np.ones(3, complex).view(Tagged)
    assert fftgc.fft_(tagged) is tagged and fftgc.ifft(tagged.copy(), out=tagged) is tagged
    assert_close(np.asarray(tagged), np.ones(3))
    with pytest.raises(TypeError, match="must be an array"):
        fftgc.fft_([1j, 2j])
    for shape in ((4, 4), [4, 4]):
        with pytest.raises(TypeError, match="broadcast_to"):
            fftgc.plan_fft(shape)


@pytest.mark.parametrize(
    "x",
    [
        np.ones(4, np.longdouble),
        np.ones(4, np.clongdouble),
        np.ma.ones(4),
        np.ones(4, object),
        np.array(["a"] * 4),
    ],
)
def test_arrays_that_have_no_transform(x):
    for call in (fftgc.fft, fftgc.plan_fft, fftgc.plan_fft(np.ones(4))):
        with pytest.raises(TypeError):
            call(x)


def test_an_unknown_device_array_is_not_copied_to_the_host():
    class Remote:
        def __dlpack_device__(self):
            return 2, 0

        def __array__(self, dtype=None, copy=None):
            return np.ones(4)

    with pytest.raises(TypeError, match="on a device"):
        fftgc.fft(Remote())


def test_planning_neither_changes_nor_keeps_the_array():
    x = random((8, 8))
    before, watch = x.copy(), weakref.ref(x)
    plan = fftgc.plan_fft_(x, effort="measure")
    np.testing.assert_array_equal(x, before)
    del x
    assert watch() is None and plan.shape == (8, 8)


def test_filters(target):
    values, response = random((3, 8)), random(8)
    x, given = target.put(values), target.put(response)
    plan = target.plan_filter(x, given, 1)
    given *= 0
    commits = target.stats().commits
    other = target.plan_filter(x, 2 * response, 1)
    assert target.stats().commits == commits
    wanted = np.fft.ifft(response * np.fft.fft(values))
    target.check(plan * x, wanted)
    target.check((0.5j * other) * x, 1j * wanted)
    with pytest.raises(TypeError, match="no inverse"):
        _ = plan.inv
    for bad, dims in ((np.ones(3), 0), (np.ones(7), 1), (np.ones((1, 3, 8)), 1)):
        with pytest.raises(ValueError, match="response"):
            target.plan_filter(x, bad, dims)


def test_closing(target):
    values = random(12)
    x = target.put(values)
    with target.plan_fft(x) as plan:
        plan * x
        inverse, twin = plan.inv, plan.inv
    plan.close()
    twin.close()
    for use in (
        lambda: plan * x,
        lambda: plan.inv,
        lambda: 2 * plan,
        lambda: pickle.dumps(plan),
        plan.explain,
    ):
        with pytest.raises(ValueError, match="closed"):
            use()
    assert "closed" in repr(plan)
    target.check(inverse * x, np.fft.ifft(values))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda plan: pickle.loads(pickle.dumps(plan))])
def test_copies_outlive_the_original(target, clone):
    x = target.put(random((6, 9), float))
    plans = [
        target.plan_fft(x, 0),
        (3 * target.plan_rfft(x)).H.inv,
        target.plan_filter(x, random(5), 1).H,
        (1j * target.plan_ifft(x)),
    ]
    wanted, copies = [target.get(plan * x) for plan in plans], [clone(plan) for plan in plans]
    del plans
    gc.collect()
    fftgc.memory.reclaim(target.device)
    for each, result in zip(copies, wanted, strict=True):
        target.check(each * x, result)


def test_pickles_of_format_1_open():
    """The file holds ``fft_``, ``(2 * rfft).H``, ``filter.H`` and a GPU plan. It must never be rewritten."""
    inplace, adjoint, smooth, on_gpu = pickle.loads((TESTS / "data" / "plans-format-1.pickle").read_bytes())
    x = random((2, 5))
    assert_close(inplace * x.copy(), np.fft.fft(x, axis=0))
    assert_close(adjoint * x[0], 2 * (np.exp(2j * np.pi * np.outer(range(9), range(5)) / 9) @ x[0]).real)
    assert_close(smooth * x, np.fft.ifft(-1j * np.arange(5) * np.fft.fft(x)))
    assert (on_gpu.device, on_gpu.shape, on_gpu.dtype) == ("cuda:0", (4,), np.complex64)


def test_pickles_of_format_2_open():
    """The file is older than the step ``OverlapSave``, and has a chain in its place. Never rewrite it."""
    stored = (TESTS / "data" / "plans-format-2.pickle").read_bytes()
    convolve, correlate, stft, istft, dct, composed, centred = pickle.loads(stored)
    line, taps = random((9000,), "d"), np.arange(1.0, 7)
    assert_close(convolve * line, np.convolve(line, taps)[2:-3])
    for adjoint in correlate, convolve.H:
        assert_close(adjoint * line, np.convolve(line, taps[::-1])[3:-2])

    x, n = random((2, 20), "d"), np.arange(20)
    frames = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 8, 1)[:, ::4] * np.arange(1, 9))
    assert_close(stft * x, frames)
    assert_close(istft * frames, x)
    assert_close(dct * x, x @ np.cos(np.pi * np.outer(n + 0.5, n) / 20) / np.sqrt(np.where(n, 10, 20)))
    assert_close(composed * x, 2 * np.fft.rfft(n * x, 32)[:, :7])
    padded = np.fft.ifftshift(np.pad(x, [(0, 0), (2, 2)]), 1)
    assert_close(centred * (x + 0j), np.fft.fftshift(np.fft.fft(padded), 1))


def test_a_pickle_from_the_future_is_refused():
    function, (state,) = fftgc.plan_fft(np.ones(4)).__reduce__()
    with pytest.raises(ValueError, match="upgrade"):
        function({**state, "version": 3})


DAMAGE = [
    {"dims": (1, 1)},
    {"dims": (2,)},
    {"dims": (-1,)},
    {"dims": ()},
    {"dims": [1]},
    {"shape": (-4, 6)},
    {"shape": (4, 0)},
    {"shape": (4.0, 6)},
    {"real": "no"},
    {"double": None},
    {"device": "gpu"},
    {"backend": "cufft"},
    {"threads": 0},
    {"effort": "patient"},
    {"scale": "2"},
    {"scale": 1j},
    {"inplace": True},
    {"weight": 0.5},
    {"weight": 5000},
    {"conjugate": 2},
    {"response": (4, 6)},
    {"response": (4,)},
    {"values": b"short"},
]


@pytest.mark.parametrize("damage", DAMAGE, ids=str)
def test_a_damaged_pickle_is_refused(damage):
    x = np.ones((4, 6))
    for plan in fftgc.plan_rfft(x, 1), fftgc.plan_filter(x, np.ones(4), 1):
        function, (state,) = plan.__reduce__()
        with pytest.raises(ValueError, match="damaged"):
            function({**state, **damage})
        with pytest.raises(ValueError, match="damaged"):
            function({name: value for name, value in state.items() if name not in damage})


def test_every_plan_that_can_be_made_can_be_unpickled():
    x = np.ones((np.int64(4), 6), np.float32)
    for plan in [
        fftgc.plan_fft(x[0, 0]),
        fftgc.plan_fft(x[:0], np.int64(1), threads=np.int8(3), backend="portable", effort="measure"),
        np.complex64(1j) * fftgc.plan_ifft_(x + 0j, ()),
        (np.float16(2) * fftgc.plan_irfft(x, np.int32(11))).H.inv.H,
        math.nan * fftgc.plan_filter(x[:0], np.ones((0, 4)), 1).H,
        True * fftgc.plan_filter(x[0, 0] + 0j, 2),
    ]:
        given = np.ones(plan.shape, plan.dtype)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(plan))(given.copy()), plan(given))


def test_a_call_with_out_allocates_nothing_the_size_of_the_array(target):
    x = target.put(random((512, 2048), np.complex64))
    y, plan = target.xp.empty_like(x), target.plan_fft(x, 1, threads=2)  # each thread has a tile
    plan(x, out=y)
    assert plan.workspace_bytes < x.nbytes / 2
    tracemalloc.start()
    try:
        plan(x, out=y)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
    finally:
        tracemalloc.stop()


def test_measuring_is_remembered_and_stays_within_the_limit(vendor, monkeypatch):
    x = vendor.put(random((3, 96, 400), np.complex64))
    with fftgc.memory.limit("3MiB", vendor.device):  # too little for the scratch arrays, so the rule decides
        vendor.check(vendor.fft(x, 1, effort="measure"), np.fft.fft(vendor.get(x).astype(complex), axis=1))
        assert vendor.stats().peak_workspace_bytes <= 3 << 20
    fftgc.memory.reclaim(vendor.device)
    chosen = vendor.plan_fft(x, 1, effort="measure").explain()
    fftgc.memory.reclaim(vendor.device)
    monkeypatch.setattr(measure._Trial, "time_all", lambda *args: pytest.fail("measured twice"))
    assert vendor.plan_fft(x, 1, effort="measure").explain() == chosen


def test_importing_loads_no_vendor_library():
    loaded = run_python("""
        import pathlib, sys, fftgc
        maps = pathlib.Path("/proc/self/maps")
        print(*sys.modules, *({line.split("/")[-1] for line in maps.open()} if maps.exists() else ()))
    """).split()
    vendors = (
        "libmkl",
        "libsycl",
        "libcu",
        "libintelocl",
        "cupy",
        "cuda",
        "nvmath",
        "dpnp",
        "dpctl",
        "mkl_fft",
    )
    assert not [name for name in loaded if name.startswith((*vendors, "torch", "scipy", "dask"))]


def test_the_portable_backend_takes_over_without_the_compiled_module():
    assert run_python("""
        import sys
        sys.modules["fftgc_native._executor"] = None
        import numpy as np, fftgc
        plan = fftgc.plan_fft(np.ones(4))
        print(plan.backend, (plan * np.ones(4)).real)
        try:
            fftgc.fft(np.ones(4), backend="mkl")
        except fftgc.BackendUnavailableError as error:
            print(isinstance(error, fftgc.FFTError))
    """).splitlines() == ["portable [4. 0. 0. 0.]", "True"]
