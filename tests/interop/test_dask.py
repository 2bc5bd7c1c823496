"""Dask arrays in one process. ``test_dask_cluster.py`` has several."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fftgc
from support import assert_close, random, require, run_python

SHAPE = (6, 7, 8)
CHUNKS = [SHAPE, (2, 7, 8), (6, 7, 3), (4, 3, 5)]


@pytest.fixture(autouse=True, scope="module")
def da():
    require("dask")
    import dask.array

    with dask.config.set(scheduler="synchronous"):
        yield dask.array


@pytest.fixture
def small_chunks(da, monkeypatch):
    """So that a line of a hundred points is long."""
    monkeypatch.setattr("fftgc.interop.dask_chunks.SMALL_CHUNK", 0)


def check(da, lazy, wanted):
    """Every chunk must be what the array says that it is."""
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
    blocks = da.compute(*lazy.to_delayed().ravel())
    assert [block.shape for block in blocks] == list(itertools.product(*lazy.chunks))
    assert {block.dtype for block in blocks} == {wanted.dtype}
    assert_close(lazy.compute(), wanted)


def largest_chunk(array):
    """The most elements in any chunk of any array on the way to ``array``."""
    import dask

    sizes = []
    with dask.callbacks.Callback(posttask=lambda key, result, *_: sizes.append(np.size(result))):
        dask.get(dict(array.dask), array.__dask_keys__())
    return max(sizes)


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize("dims", [None, 0, 2, (0, 2), (2, 1), (1, 2, 0)])
def test_one_shots(da, chunks, dims):
    axes = (0, 1, 2) if dims is None else tuple(np.atleast_1d(dims))
    z, x, d = random(SHAPE), random(SHAPE, np.float64), SHAPE[axes[-1]]
    lengths = [SHAPE[axis] for axis in axes]
    check(da, fftgc.fft(da.from_array(z, chunks), dims), np.fft.fftn(z, axes=axes))
    check(da, fftgc.ifft(da.from_array(z, chunks), dims), np.fft.ifftn(z, axes=axes))
    half = np.fft.rfftn(x, axes=axes)
    check(da, fftgc.rfft(da.from_array(x, chunks), dims), half)
    y = random(half.shape)  # not Hermitian
    check(da, fftgc.irfft(da.from_array(y, chunks), d, dims), np.fft.irfftn(y, lengths, axes))


@pytest.mark.parametrize("chunks", CHUNKS[1:])
@pytest.mark.parametrize("dims", [(0, 1, 2), (2, 1), (0,)])
@pytest.mark.parametrize("kind", ["fft", "rfft", "filter", "real filter"])
def test_derived_plans(da, kind, dims, chunks):
    x = random(SHAPE, np.float64 if kind[0] == "r" else np.complex128)
    planner = fftgc.plan_rfft if kind[0] == "r" else fftgc.plan_fft
    p, scale = planner(da.from_array(x, chunks), dims), 0.3 if kind[0] == "r" else 0.3 - 2j
    if "filter" in kind:
        p = fftgc.plan_filter(da.from_array(x, chunks), random(p.output_shape, seed=1), dims)
    for q in [p, scale * p.H] if "filter" in kind else [scale * p, p.inv, p.H, p.inv.H, (scale * p).H.inv]:
        x = random(q.shape, q.dtype)
        check(da, q * da.from_array(x, chunks), q * x)


@pytest.mark.parametrize("shape", [(), (8,), (7, 1), (6, 1, 1), (6, 1, 8), (1, 7, 8)])
def test_filter_broadcasts_its_response(da, shape):
    x, response = random(SHAPE, np.complex64), random(shape, seed=1)
    wanted = np.fft.ifft2(response * np.fft.fft2(x.astype(complex))).astype(np.complex64)
    lazy = da.from_array(x, (4, 3, 5))
    check(da, fftgc.plan_filter(lazy, response, (1, 2)) * lazy, wanted)
    check(da, fftgc.plan_filter(x, da.from_array(response, 2), (1, 2)) * lazy, wanted)


def test_complex_filter_takes_a_real_array(da):
    x = random(SHAPE, np.float32)
    f = fftgc.plan_filter(random(SHAPE), random(8), 2)
    check(da, f * da.from_array(x, (2, 7, 8)), f * x)


@pytest.mark.parametrize("dtype", ["?", "i2", "f2", "f4", ">f8", "c8"])
def test_dtypes(da, dtype):
    x = random(SHAPE, np.float64).astype(dtype)
    check(da, fftgc.fft(da.from_array(x, (2, 7, 8))), fftgc.fft(x))


def test_degenerate_shapes(da):
    x = random((4, 6))
    check(da, fftgc.fft(da.from_array(x, 2), ()), x)
    check(da, fftgc.fft(da.from_array(x[0, 0])), np.asarray(x[0, 0]))
    check(da, fftgc.fft(da.from_array(x[:0], 2), 1), x[:0])
    check(da, fftgc.fft(da.from_array(x, ((0, 3, 1), (6, 0)))), np.fft.fft2(x))
    check(da, fftgc.fftshift(da.from_array(x[:0], 2)), x[:0])
    check(da, fftgc.fft(da.from_array(x[:0], 2), 0, n=3), np.zeros((3, 6), complex))
    check(da, fftgc.plan_multiply(x[:1], x) * da.from_array(x[:1], ((0, 1), (6,))), x[:1] * x)


@pytest.mark.parametrize("dims", [None, 1, (2, 0), ()])
def test_shifts(da, dims):
    x = random(SHAPE)
    check(da, fftgc.fftshift(da.from_array(x, 3), dims), fftgc.fftshift(x, dims))
    check(da, fftgc.ifftshift(da.from_array(x, 3), dims), fftgc.ifftshift(x, dims))


@pytest.mark.parametrize("chunks", [(1, 7, 8), *CHUNKS])
def test_shifts_keep_the_chunks(da, chunks):
    x = da.from_array(random(SHAPE), chunks)
    for shift in (fftgc.fftshift, fftgc.ifftshift, fftgc.numpy_fft.fftshift):
        y = shift(x, (1, 2))
        assert y.chunks == x.chunks
        check(da, y, shift(x.compute(), (1, 2)))
        if x.numblocks[1:] == (1, 1):
            assert len(y.dask.layers) == len(x.dask.layers) + 1


def test_with_dasks_query_planner():
    code = """
        import dask.array as da, numpy as np, fftgc
        from fftgc.interop import dask_chunks
        from support import assert_close, random

        values, response = random((4, 6, 10), float), random((4, 1, 6))
        for chunks in [(4, 6, 10), (1, 6, 10), (3, 4, 5)]:
            x = da.from_array(values, chunks)
            assert hasattr(x, "expr")
            for call in [
                fftgc.fft,
                lambda a: fftgc.rfft(a, (1, 2)),
                lambda a: fftgc.plan_rfft(a).inv * fftgc.rfft(a),
                lambda a: fftgc.plan_filter(a, response).H * a,
                fftgc.fftshift,
                lambda a: fftgc.ifftshift(a, ()),
                lambda a: fftgc.numpy_fft.fftn(a, (5, 3), (0, 1)),
                lambda a: fftgc.numpy_fft.hfft(a + 1j),
                lambda a: fftgc.convolve(a, response[0, 0], 2),
                lambda a: fftgc.plan_stft(a, np.ones(4), 2).inv * fftgc.stft(a, np.ones(4), 2),
                lambda a: (bank := fftgc.plan_multiply(a, response[:2, :, :1, None])).H @ bank * a,
            ]:
                assert isinstance(y := call(x), da.Array)
                assert_close(y.compute(), call(values))

        dask_chunks.SMALL_CHUNK = 0
        line = random(1024, float)
        assert_close(fftgc.rfft(da.from_array(line, 64)).compute(), np.fft.rfft(line))
    """
    run_python(code, env={"DASK_ARRAY__QUERY_PLANNING": "True"})


def test_nothing_is_computed_or_committed_until_asked(da):
    def explode(block):
        raise AssertionError("computed")

    x = da.zeros((4096, 4096, 4096), chunks=(256, 4096, 4096)).map_blocks(explode, meta=np.zeros((0, 0, 0)))
    commits = fftgc.memory.stats().commits
    p = fftgc.plan_rfft(x)
    results = [p.inv * (p * x), fftgc.plan_filter(x, np.ones(2049)) * x, fftgc.fftshift(x)]
    assert [result.shape for result in results] == [x.shape] * 3
    assert fftgc.memory.stats().commits == commits


def test_whole_dims_need_no_rechunk(da):
    x = da.ones(SHAPE, chunks=((1, 5), 7, 8))
    y = fftgc.rfft(x, (1, 2))
    assert y.chunks == ((1, 5), (7,), (5,))
    assert len(y.dask.layers) == len(x.dask.layers) + 1


@pytest.mark.parametrize(("chunks", "passes"), [((2, 16, 16), 2), ((16, 2, 16), 2), ((4, 4, 4), 3)])
def test_chunks_stay_as_small_as_the_inputs(da, chunks, passes):
    x = da.ones((16, 16, 16), chunks=chunks, dtype=complex)
    y = fftgc.fft(x)
    assert sum(name.startswith("fftgc-fft-") for name in y.dask.layers) == passes
    for result in [y, fftgc.irfft(x, 31), fftgc.rfft(x.real), fftgc.plan_filter(x, np.ones(x.shape)) * x]:
        assert largest_chunk(result) * result.dtype.itemsize <= math.prod(chunks) * 16


@settings(max_examples=300)
@given(st.data())
def test_passes_are_bounded_for_any_chunks(data):
    from fftgc.interop import chunking

    pieces = st.lists(st.integers(1, 9), min_size=1, max_size=4).map(tuple)
    chunks = tuple(data.draw(st.lists(pieces, min_size=1, max_size=4)))
    shape, room = tuple(map(sum, chunks)), chunking.largest(chunks)
    pending = tuple(data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True)))
    first, last = data.draw(st.sampled_from([(None, None), (pending[-1], None), (None, pending[-1])]))
    bound, passes = max(room, *(shape[axis] for axis in pending)), []
    while pending:
        passes.append(chunking.next_dims(chunks, pending, first, last, room))
        pending = tuple(axis for axis in pending if axis not in passes[-1])
        chunks = chunking.with_whole(chunks, passes[-1], pending, room)
        assert passes[-1] and all(len(chunks[axis]) == 1 for axis in passes[-1])
        assert tuple(map(sum, chunks)) == shape and chunking.largest(chunks) <= bound
    assert first in (None, *passes[0]) and last in (None, *passes[-1])


NAMES = """
import dask.array as da, numpy as np, fftgc
x = da.ones((6, 8), chunks=3)
p, f = fftgc.plan_rfft(x), fftgc.plan_filter(x, np.arange(5) * 1j)
g = fftgc.plan_filter(x, np.arange(5) * 2j)
results = [p * x, p * (x + 1), 2 * p * x, p.inv.H * x, fftgc.rfft(x, (1, 0)), f * x, f.H * x, g * x]
print(*(result.name for result in results))
"""


def test_names_depend_on_the_work_and_on_nothing_else(capsys):
    exec(NAMES, {})
    names = capsys.readouterr().out.split()
    assert len(set(names)) == len(names)
    assert run_python(NAMES).split() == names


def test_a_graph_outlives_its_plan_and_pickles(da):
    x = random(SHAPE)
    with fftgc.plan_filter(x, random(8), backend="portable") as f:
        lazy, wanted = f * da.from_array(x, 3), f * x
    check(da, pickle.loads(pickle.dumps(lazy)), wanted)
    with pytest.raises(ValueError, match="closed"):
        f * lazy


def test_chunks_on_each_backend(da, target):
    x = random(SHAPE)
    if target.name == "sycl":  # Dask cannot hold dpnp arrays
        with pytest.raises(TypeError, match="never moves"):
            target.fft(da.from_array(x))
        return
    lazy = target.fft(da.from_array(target.put(x), (2, 7, 8), asarray=False))
    target.check(lazy.compute(scheduler="threads"), np.fft.fftn(x))


def test_cupy_chunks(da, gpu, small_chunks):
    """Every way in which a chunk is treated keeps it on the GPU."""
    x, line, window = random((6, 40), np.float64), random(9000, np.float64), np.hanning(8) + 0.1
    kernel, coils = random(5, np.float64, 1), random((2, 6, 40), seed=2)
    calls = [
        (x, lambda a, put: fftgc.fft(a, centered=True, n=(8, 36), modes=(4, 10))),
        (x, lambda a, put: fftgc.dct(a, type=3)),
        (x, lambda a, put: fftgc.plan_filter(a, put(coils[0, :, :21])).H * a),
        (x, lambda a, put: (bank := fftgc.plan_multiply(a, put(coils))).H @ bank * a),
        (x, lambda a, put: fftgc.plan_stft(a, window, 3).inv * fftgc.stft(a, put(window), 3)),
        (x, lambda a, put: fftgc.convolve(a, put(kernel), 1)),
        (line, lambda a, put: fftgc.convolve(a, kernel, mode="same")),
        (line, lambda a, put: fftgc.irfft(2 * fftgc.rfft(a), 9000)),
        (line[:101], lambda a, put: fftgc.fft(a)),
        (line[:100], lambda a, put: fftgc.dst(a)),
    ]
    for values, call in calls:
        chunks = [-(-n // 4) for n in values.shape]
        lazy = call(da.from_array(gpu.put(values), tuple(chunks), asarray=False), gpu.put)
        assert type(lazy._meta) is gpu.xp.ndarray
        gpu.check(lazy.compute(scheduler="threads"), call(values, np.array))


@pytest.mark.parametrize("n", [64, 90, 99, 74, 101])  # the last two have no factors that fit, so take a chirp
@pytest.mark.parametrize("dtype", ["f", "D"])
def test_a_long_line_is_never_in_one_chunk(da, small_chunks, n, dtype):
    x = random(n, dtype)
    p = fftgc.plan_rfft(x, norm="ortho") if dtype == "f" else 2j * fftgc.plan_fft(x)
    for q in p, p.inv:
        values = random(q.shape, q.dtype)  # a half spectrum is not Hermitian
        y = q * da.from_array(values, 12)
        check(da, y, q * values)
        assert largest_chunk(y) <= 24


def test_long_prime_lines_in_a_batch_that_is_split(da, small_chunks):
    x = random((2, 13))
    assert_close(fftgc.fft(da.from_array(x, ((1, 1), (4, 1, 5, 1, 2))), 1).compute(), np.fft.fft(x))


@pytest.mark.parametrize(
    "planner",
    [
        lambda x: fftgc.plan_rfft(x, (0, 1)).inv.H,
        lambda x: fftgc.plan_rfft(x, (1, 2), n=(70, 2), modes=(50, 2)),
        lambda x: fftgc.plan_fft(x, 1, centered=True),
        lambda x: fftgc.plan_dct(x, type=1),
        lambda x: fftgc.plan_dct(x, 1, norm="ortho"),
        lambda x: 1j * fftgc.plan_dst(x + 0j, 1, type=4),
        lambda x: fftgc.plan_filter(x, random((2, 31, 1), seed=1), 1),
        lambda x: fftgc.plan_convolve(x, random((1, 9, 2)), 1, mode="same"),
    ],
)
def test_operators_along_a_long_axis(da, small_chunks, planner):
    p = planner(np.zeros((2, 60, 2)))
    for q in p, p.H:
        x = random(q.shape, q.dtype)
        y = q * da.from_array(x, (1, 10, 2))
        assert_close(y.compute(), q * x)
        assert y.dtype == q.output_dtype


@pytest.mark.parametrize(("length", "hop", "pad"), [(8, 3, 0), (12, 4, 6), (5, 5, 0), (3, 7, 2), (30, 1, 0)])
def test_frames_need_only_the_edges_of_other_chunks(da, small_chunks, length, hop, pad):
    x, window = random((200, 2), np.float64), np.hanning(length)
    p = fftgc.plan_stft(x, window, hop, 0, pad=pad)
    for q in p, p.H, p.inv, p.inv.H:
        values = random(q.shape, q.dtype)
        y = q * da.from_array(values, (len(values) // 5, *values.shape[1:]))
        check(da, y, q * values)
        assert y.numblocks[0] > 3


@pytest.mark.parametrize(("shape", "taps"), [((9000,), (30,)), ((300, 280), (5, 8))])
@pytest.mark.parametrize("mode", ["full", "same", "valid", "causal"])
def test_a_short_kernel_needs_only_the_edges_of_other_chunks(da, shape, taps, mode):
    x, kernel, chunks = random(shape, np.float64), random(taps, np.float64, 1), [n // 3 for n in shape]
    lazy, in_memory = da.from_array(x, chunks), fftgc.plan_convolve(x, kernel, mode=mode)
    p, wanted = fftgc.plan_convolve(lazy, kernel, mode=mode), in_memory * x
    assert len(pickle.dumps(p)) < x.nbytes / 10
    check(da, p * lazy, wanted)
    check(da, p.H * da.from_array(wanted, chunks), in_memory.H * wanted)
    assert largest_chunk(p * lazy) < 1.2 * math.prod(chunks)


def test_twiddles_are_accurate_at_any_length():
    from fftgc.interop.dask_lines import roots

    for n in 2**31 + 11, 10**12 + 39, 2**49 + 1:
        a, b = np.random.default_rng(0).integers(n, size=(2, 1000))
        turns = np.array([int(i) * int(j) % n / n for i, j in zip(a, b, strict=True)])
        assert abs(roots(a, b, n, False) - np.exp(-2j * np.pi * turns)).max() < 2e-15


def test_a_graph_has_the_factors_of_the_time_that_it_was_built(da):
    x, w = random(SHAPE), random(8, seed=1)
    lazy, wanted = fftgc.plan_multiply(x, w) * da.from_array(x, 3), w * x
    w[:] = 0
    check(da, lazy, wanted)


def test_a_factor_and_its_transpose_share_no_key(da):
    w, x = random((2, 2)), da.ones((2, 2), dtype=complex)
    check(da, fftgc.plan_multiply(x, w) * x - fftgc.plan_multiply(x, w.T) * x, w - w.T)


def test_refusals(da):
    x, host = da.ones((4, 6), chunks=2, dtype=complex), np.ones((4, 6), complex)
    p, unknown = fftgc.plan_fft(x), x[x[:, 0].real > 0]
    for call in [fftgc.fft, fftgc.plan_fft, fftgc.fftshift, fftgc.numpy_fft.fft, p]:
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            call(unknown)
    for error, message, call in [
        (TypeError, "in place", lambda: fftgc.fft_(x)),
        (TypeError, "in place", lambda: fftgc.plan_fft_(host) * x),
        (TypeError, "out", lambda: fftgc.fft(x, out=host)),
        (TypeError, "out", lambda: p(x, out=x)),
        (TypeError, "out", lambda: p(host, out=x)),
        (TypeError, "out", lambda: fftgc.numpy_fft.fft(x, out=host)),
        (TypeError, "lazy", lambda: fftgc.fftshift_(host, x)),
        (ValueError, "shape", lambda: p * x[1:]),
        (TypeError, "lose data", lambda: fftgc.plan_fft(x.astype("c8")) * x),
        (TypeError, "masked", lambda: fftgc.fft(da.ma.masked_equal(x, 0))),
        (TypeError, "only arrays", lambda: fftgc.fft(x.to_delayed()[0, 0])),
    ]:
        with pytest.raises(error, match=message):
            call()
