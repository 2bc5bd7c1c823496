"""One-shots on cuFFT share one handle between batch sizes, by running as two halves."""

import math

import numpy as np
import pytest
import scipy.fft

import fftgc
from fftgc import memory, numpy_fft
from fftgc.arrays import adapt
from fftgc.planner.schedule import schedule
from fftgc.run import halves
from fftgc.run.job import Job
from fftgc_cufft.rules import cufft_rules
from support import assert_close, double, random, require

ROWS = [3, 5, 6, 7, 9, 17, 31, 33, 46, 65, 129, 255]
CALLS = {
    "fft": (lambda x, **out: fftgc.fft(x, -1, **out), np.fft.fft),
    "ifft": (lambda x, **out: numpy_fft.ifft(x, axis=1, **out), lambda x: np.fft.ifft(x, axis=1)),
    "padded": (lambda x, **out: fftgc.fft(x, -1, n=12, **out), lambda x: np.fft.fft(x, 12)),
    "irfft": (lambda x, **out: numpy_fft.irfft(x, 13, **out), lambda x: np.fft.irfft(x, 13)),
    "real rfft": (lambda x, **out: fftgc.rfft(x, -1, **out), np.fft.rfft),
    "real dct": (lambda x, **out: fftgc.dct(x, -1, **out), scipy.fft.dct),
    "first axis": (lambda x, **out: fftgc.fft(x, 0, **out), lambda x: np.fft.fft(x, axis=0)),
}


@pytest.fixture(params=["cupy", "torch on cuda", "torch on the host"])
def put(request, monkeypatch):
    """Host tensors are made to go the same way, so that it is tested without a GPU too."""
    if request.param == "cupy":
        return request.getfixturevalue("gpu").put
    torch = require("torch")
    if request.param == "torch on cuda":
        request.getfixturevalue("gpu")
        return lambda x: torch.tensor(x, device="cuda")
    monkeypatch.setattr(type(adapt(torch.ones(1))[0]), "is_gpu_batch", lambda self, x: x.ndim > 1)
    return torch.tensor


def get(x):
    return adapt(x)[0].to_host(x)


def test_halves_cover_the_rows_and_repeat_few():
    assert halves.Halves.group_of((3, halves.MOST_ELEMENTS)) is None
    for row in 2, 64, 1009, 50_000, 1 << 20:
        splits = {rows: split for rows in range(1, 5000) if (split := halves.Halves.group_of((rows, row)))}
        for rows, (half, _) in splits.items():
            assert half < rows <= 2 * half
            assert (2 * half - rows) * row <= max(1 << 18, rows * row / 8, row)
        assert len({split.half for split in splits.values()}) <= 8 * math.log2(max(splits))


@pytest.mark.parametrize("call", CALLS)
def test_any_number_of_rows(put, call):
    ours, reference = CALLS[call]
    for row, dtype in ((7,), "f4"), ((64,), "f8"), ((6, 9), "f4"):
        values = random((ROWS[-1], *row), dtype if "real" in call else np.result_type(dtype, np.complex64))
        block = put(values)
        for rows in ROWS if call != "first axis" else ROWS[:4]:
            wanted, result = reference(double(values[:rows])), get(ours(block[:rows]))
            assert_close(result, wanted)
            out = put(np.full((rows + 3, *wanted.shape[1:]), 7, result.dtype))
            ours(block[:rows], out=out[:rows])
            assert np.array_equal(get(out[:rows]), result)
            assert (get(out[rows:]) == 7).all()
        assert np.array_equal(get(block), values)


def test_long_rows_and_a_low_limit(put):
    values = random((45, 20_000), np.complex64)
    x = put(values)
    for limit in None, "4MiB":
        with memory.limit(limit, x):
            for rows in 37, 38, 45:
                assert_close(
                    get(numpy_fft.irfft(x[:rows], 32768)), np.fft.irfft(double(values[:rows]), 32768)
                )


def test_a_new_batch_size_commits_nothing(put):
    x = put(random((256, 64), np.complex64))
    fftgc.fft(x[:129], 1)
    commits = memory.stats(x).commits
    for rows in range(130, 160):
        fftgc.fft(x[:rows], 1)
        numpy_fft.fft(x[:rows])
    assert memory.stats(x).commits == commits


def test_halves_compile_no_kernel(put, monkeypatch):
    problems, usual = [], Job.__init__
    monkeypatch.setattr(Job, "__init__", lambda *args: problems.append(args[1]) or usual(*args))
    values = random((1003, 1009), np.complex64)
    assert_close(get(numpy_fft.irfft(put(values))), np.fft.irfft(double(values)))
    half, rules = problems[-1], cufft_rules()
    assert half.src.shape[0] < len(values)
    assert not any(step.fusion for step in schedule(half, rules).passes)
    assert all(step.fusion for step in schedule(half._replace(half=False), rules).passes)


def test_other_arrays_go_the_usual_way(put):
    values = random((40, 64))
    wanted, x = np.fft.fft(values[:37]), put(values)
    fftgc.fft(x[:37], 1, out=put(wanted))
    assert_close(get(fftgc.fft(put(np.repeat(values, 2, 1))[:37, ::2], 1)), wanted)
    assert_close(get(fftgc.fft(x[:37], 1, out=put(wanted.T.copy()).T)), wanted)
    assert_close(get(fftgc.fft_(put(values[:37]), 1)), wanted)
    for start in 0, 3:
        block = put(values)
        assert_close(get(fftgc.fft(block[:37], 1, out=block[start : start + 37])), wanted)
    with pytest.raises(ValueError, match=r"out must have shape \(37, 64\); got \(36, 64\)"):
        fftgc.fft(x[:37], 1, out=put(wanted[1:]))
    with pytest.raises(TypeError, match="dtype"):
        fftgc.fft(x[:37], 1, out=put(wanted.astype(np.complex64)))


def test_a_graph_captures_both_halves(gpu):
    values = random((37, 64), np.complex64)
    x, stream = gpu.put(0 * values), gpu.xp.cuda.Stream()
    with stream:
        out = fftgc.fft(x, 1)
        stream.begin_capture()
        fftgc.fft(x, 1, out=out)
        graph = stream.end_capture()
        x.set(values)
        graph.launch()
        gpu.check(out, np.fft.fft(double(values)))
    del graph
    memory.reclaim(x)


def test_gradients_and_torchs_operator_take_turns_with_plain_calls(put):
    torch = require("torch")
    if not torch.is_tensor(put(0)):
        pytest.skip("only torch has gradients")
    for rows in 5, 6, 5, 7:
        values = random((rows, 17), complex, rows)
        for _ in range(2):
            x = put(values).requires_grad_()
            (gradient,) = torch.autograd.grad(y := fftgc.fft(x, -1), x, y)
            assert_close(get(gradient), 17 * values)
            for call in fftgc.fft, torch.func.functionalize(fftgc.fft):
                assert_close(get(call(put(values), -1)), np.fft.fft(values))
            assert_close(get(torch.vmap(fftgc.fft, (0, None))(x[None], -1)[0]), np.fft.fft(values))
