"""The compiled bound call and its lists of launches, on a real GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fftgc
from fftgc import numpy_fft
from fftgc.run.bound import Bound
from fftgc.run.operator import Operator
from support import assert_close, double, filtered, missing, random, require, run_python


@pytest.fixture
def in_python(gpu, monkeypatch):
    """Names the Python methods that calls have gone through."""
    from fftgc_cufft import launcher

    try:
        import fftgc_cufft._launcher  # noqa: F401
    except ImportError as error:
        missing("launcher", str(error))
    assert launcher.compiled() is not None
    seen = []
    for owner, name in [(Operator, "carefully"), (Bound, "__call__"), (Bound, "run_on"), (Bound, "ready")]:
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, f=original: seen.append(f.__name__) or f(*args))
    return seen


@pytest.mark.parametrize("stream", ["default", "own", "per thread"])
def test_usual_calls_stay_in_compiled_code(gpu, in_python, stream):
    streams, values, weights = gpu.xp.cuda.Stream, random(1024), random(1024, seed=1)
    with {"default": streams.null, "own": streams(non_blocking=True), "per thread": streams.ptds}[stream]:
        x, y, w = gpu.put(values), gpu.put(values), gpu.put(weights)
        plan, product = fftgc.plan_fft(x), fftgc.plan_multiply(x, w)
        for call, wanted in [
            (lambda: plan(x, out=y), np.fft.fft(values)),
            (lambda: plan.inv(x, out=y), np.fft.ifft(values)),
            (lambda: plan * x, np.fft.fft(values)),
            (lambda: fftgc.ifft(x), np.fft.ifft(values)),
            (lambda: 2j * product * x, 2j * values * weights),
            (lambda: product(x[::-1], out=y), values[::-1] * weights),
        ]:
            for _ in range(3):
                call()
            y.fill(0)
            in_python.clear()
            gpu.check(call(), wanted)
            assert not in_python


def test_tensors_take_the_compiled_call_on_their_own_stream(gpu, in_python):
    torch = require("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    values = random((4, 256))
    for stream in torch.cuda.default_stream(), torch.cuda.Stream():
        with torch.cuda.stream(stream):
            x, y = (torch.tensor(values, device="cuda") for _ in range(2))
            plan = fftgc.plan_fft(x, 1)
            for call, out in (plan, y), (plan, None), (lambda x, out: numpy_fft.fft(x, out=out), None):
                for _ in range(3):
                    call(x, out)
                y.zero_()
                in_python.clear()
                assert_close(call(x, out).numpy(force=True), np.fft.fft(values))
                assert not in_python


@pytest.mark.parametrize("length", [50, 4096])
def test_a_training_step_stays_in_compiled_code(gpu, in_python, length):
    """The short one has work areas, and the long one fused passes."""
    torch = require("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    x, kernel, weights = (
        torch.tensor(random(shape, float), device="cuda")
        for shape in [(8, 32, length), (32, length), (8, 32, length)]
    )
    arrays = x.requires_grad_(), torch.nn.Parameter(kernel)

    def step(y):
        return y, *torch.autograd.grad(y, arrays, weights)

    spectra = [torch.fft.rfft(each, 2 * length) for each in arrays]
    wanted = step(torch.fft.irfft(spectra[0] * spectra[1])[..., :length])
    for _ in range(4):
        in_python.clear()
        for got, expected in zip(step(fftgc.convolve(*arrays, -1, mode="causal")), wanted, strict=True):
            assert_close(got.numpy(force=True), expected.numpy(force=True))
    assert not in_python


def test_an_array_that_splits_its_scalars_is_refused(gpu):
    x = gpu.put(random(64, np.complex64))
    plan, memory = fftgc.plan_fft(x), gpu.xp.zeros(1024, np.uint8).data
    plan(x), plan(x, x.copy())
    for offset, stride in (1, 16), (0, 10):
        odd = gpu.xp.ndarray(64, x.dtype, memory + offset, strides=(stride,))
        for arrays in (odd, None), (x, odd):
            with pytest.raises(ValueError, match="multiples of 4 bytes"):
                plan(*arrays)


@pytest.mark.parametrize("shape", [(4, 64), (1001, 1024)])
def test_a_dense_array_may_begin_at_any_byte(gpu, shape):
    values = random(shape, np.complex64)
    x, wanted = gpu.put(values), np.fft.fft(values)
    raw = gpu.xp.zeros(x.nbytes + 4, np.uint8)
    odd = raw[2:-2].view(x.dtype).reshape(shape)
    odd[...] = x
    plan = fftgc.plan_fft(odd, 1)
    for call in plan, lambda x, out=None: numpy_fft.fft(x, out=out):
        call(x), call(x, x.copy())
        gpu.check(call(odd), wanted)
        for source in odd, x:
            assert call(source, odd) is odd
            assert_close(odd.get(), wanted)
            odd[...] = x
    assert_close(fftgc.fft_(odd, 1).get(), wanted)
    assert not raw[:2].any() and not raw[-2:].any()


def test_a_warm_plan_notices_other_arrays(gpu, in_python):
    values = random((4, 64), np.complex64)
    x, y = gpu.put(values), gpu.put(values)
    plan = fftgc.plan_fft(x, 1)
    plan(x, y), plan(x, y)
    for wrong in (x.reshape(64, 4), x.ravel(), x[None], x[:2], x[:, :32], values):
        for arrays in [(wrong, y), (x, wrong)]:
            with pytest.raises((TypeError, ValueError)):
                plan(*arrays)
    unaligned = gpu.xp.ndarray(x.shape, x.dtype, gpu.xp.empty(257, x.dtype).data + 4)
    unaligned.data.copy_from_device(x.data, x.nbytes)
    for same in (unaligned, gpu.xp.asfortranarray(x), x.repeat(2, 1)[:, ::2], x):
        for _ in range(3):
            gpu.check(plan(same, y), np.fft.fft(double(values)))


def test_a_warm_plan_notices_a_capture_on_its_stream(gpu, in_python):
    values = random(1024)
    with gpu.xp.cuda.Stream(non_blocking=True) as stream:
        x, y = gpu.put(values), gpu.put(values)
        with fftgc.plan_ifft(x) as plan:
            for _ in range(3):
                plan(x, y)
            stream.begin_capture()
            plan(x, y)
            graph = stream.end_capture()
            assert plan._operator.op.allocator.store.graphs()
            x *= 2
            graph.launch()
            gpu.check(y, 2 * np.fft.ifft(values))


@pytest.mark.parametrize("shape", [(1024,), (8, 10007)], ids=["no work area", "a work area"])
def test_threads_share_a_plan_on_their_own_streams(gpu, in_python, shape):
    plan = fftgc.plan_ifft(gpu.put(random(shape)), -1)

    def work(seed):
        values = random(shape, seed=seed)
        with gpu.xp.cuda.Stream(non_blocking=True):
            source, total = gpu.put(values), gpu.put(0 * values)
            for _ in range(200):
                total += plan * source.copy()
            gpu.check(total / 200, np.fft.ifft(values))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


def test_plans_with_the_same_schedule_keep_their_own_operands(gpu):
    torch = require("torch")
    values, responses = random((4, 64)), [random(64, seed=seed) for seed in (1, 2)]
    for x in (gpu.put(values), torch.tensor(values, device="cuda")):
        plans = [fftgc.plan_filter(x, response, 1) for response in responses]
        for plan, response in 3 * list(zip(plans, responses, strict=True)):
            gpu.check(gpu.xp.asarray(plan * x), filtered(values, response, (1,)))


def test_without_the_module(gpu):
    run_python("""
        import sys
        sys.modules["fftgc_cufft._launcher"] = None
        import cupy, numpy as np, fftgc
        from fftgc_cufft import launcher
        from support import assert_close, random

        assert launcher.compiled() is None
        values = random((8, 1009))
        plan = fftgc.plan_rfft(x := cupy.array(values.real), 1, n=2048)
        for _ in range(3):
            assert_close((plan.inv * (plan * x)).get(), values.real)
            assert_close(fftgc.ifft(cupy.array(values)).get(), np.fft.ifft2(values))
    """)
