"""Under torch's tracers, modes and subclasses, a call gives the right result or a ``TypeError``."""

import contextlib
import warnings

import numpy as np
import pytest
from test_torch import PLANS, check, put, torch  # noqa: F401

import fftgc
from support import assert_close, filtered, random, require, run_python

# ruff: noqa: F811

CALLS = {
    **PLANS,
    "adjoint of rfft": lambda x: fftgc.plan_rfft(x.real, (1, 0)).H,
    "adjoint of irfft": lambda x: (3 * fftgc.plan_irfft(x, 8)).H,
    "adjoint of a filter": lambda x: fftgc.plan_filter(x, x).H,
    "copy": lambda x: fftgc.plan_fft(x, ()),
    "empty batch": lambda x: fftgc.plan_rfft(x.real[:0], 1),
    "inverse of an empty batch": lambda x: fftgc.plan_rfft(x.real[:0], 1).inv,
}


@pytest.fixture
def make_fx(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx


def commits_and_hits(x):
    stats = fftgc.memory.stats(x)
    return stats.commits + stats.cache_hits


def test_linearize(torch, put):
    x, v = put(np.arange(4.0)), put(np.eye(4)[0])
    with warnings.catch_warnings(action="ignore"):
        check(torch.func.linearize(fftgc.rfft, x)[1](v), np.ones(3))


@pytest.mark.parametrize("pre_dispatch", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_a_traced_plan_is_right_on_other_values(make_fx, put, name, pre_dispatch):
    plan = CALLS[name](put(random((4, 5))))
    first, second = (put(random(plan.shape, plan.dtype, seed)) for seed in (1, 2))
    for _ in range(3):  # so that the short way for repeated calls is ready
        wanted = plan * second
    got = make_fx(lambda x: plan * x, pre_dispatch=pre_dispatch)(first)(second)
    assert got.dtype == wanted.dtype
    check(got, wanted.numpy(force=True))


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_traced_one_shots_writes_and_gradients(torch, make_fx, put, mode):
    def program(x):
        out = torch.empty_like(x)
        fftgc.fft(x, 0, out=out)
        fftgc.ifft_(out, 1)
        padded = fftgc.numpy_fft.rfft(fftgc.fftshift(x).real, 7)
        return out, padded, torch.func.grad(lambda a: fftgc.irfft(a, 8).square().sum())(x)

    first, second = put(random((4, 5))), put(random((4, 5), seed=1))
    for got, wanted in zip(make_fx(program, tracing_mode=mode)(first)(second), program(second), strict=True):
        check(got, wanted.numpy(force=True))


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_plans_made_inside_a_trace(make_fx, put, mode):
    def program(x, h):
        return fftgc.plan_filter(x, h).H * (fftgc.plan_fft(x, effort="measure") * x)

    x, h = random(24, seed=1), random(24, seed=2)
    traced = make_fx(program, tracing_mode=mode)(put(random(24)), put(random(24)))
    check(traced(put(x), put(h)), filtered(np.fft.fft(x), h.conj(), (0,)))


def test_what_a_trace_would_freeze_is_refused(torch, make_fx):
    require("scipy")
    x = torch.ones(4, dtype=torch.float64)
    for message, call in {
        "cannot follow": lambda: make_fx(lambda a: fftgc.scipy_fft.fht(a, 1, 0))(x),
        "NumPy, where": lambda: make_fx(lambda a: fftgc.scipy_fft.fht(a, 1, 0), pre_dispatch=True)(x),
        "values in NumPy": lambda: make_fx(lambda a: fftgc.plan_filter(np.ones(6), a))(x),
        "transforms cannot": lambda: torch.vmap(lambda a: fftgc.scipy_fft.fht(a, 1, 0))(x[None]),
        "not a tensor": lambda: torch.fx.symbolic_trace(lambda a: fftgc.fft(a)),
    }.items():
        with pytest.raises(TypeError, match=message):
            call()


def test_fake_tensors(torch, put):
    from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

    real, mode = put(random((3, 8), np.float32)), FakeTensorMode()
    plan, x = fftgc.plan_rfft(real), mode.from_tensor(real)
    for _ in range(3):
        plan * real
    with mode:
        results = [plan * x, fftgc.rfft(x), fftgc.plan_rfft(x) * x, torch.vmap(fftgc.rfft)(x)]
        with pytest.raises(AssertionError, match="convert all Tensors to FakeTensors"):
            plan * real
    for y in (*results, plan * x):
        assert (type(y), y.shape, y.dtype, y.device) == (FakeTensor, (3, 5), torch.complex64, real.device)


def test_functionalize(torch, put):
    values = random((3, 8))
    check(torch.func.functionalize(fftgc.fft)(put(values)), np.fft.fft2(values))
    x = put(values)
    torch.vmap(torch.func.functionalize(fftgc.fft_))(x)
    check(x, np.fft.fft(values))


def test_a_mode_sees_the_transform(torch, put):
    from torch.overrides import TorchFunctionMode
    from torch.utils._python_dispatch import TorchDispatchMode

    def note(self, function, types, args=(), kwargs=None):
        seen.append(str(function))
        return function(*args, **(kwargs or {}))

    values = random(8)
    for base, hook in (TorchDispatchMode, "__torch_dispatch__"), (TorchFunctionMode, "__torch_function__"):
        seen, x = [], put(values)
        fftgc.fft(x)  # so that the short way for repeated calls is ready
        with type("Noting", (base,), {hook: note})():
            y = fftgc.fft(x)
        check(y, np.fft.fft(values))
        assert any("fftgc.transform" in name for name in seen)


def test_checkpointing_with_a_mode_around_one_pass_only(torch, put):
    from torch.utils.checkpoint import checkpoint
    from torch.utils.flop_counter import FlopCounterMode

    x = put(random(8, float)).requires_grad_()
    with torch.inference_mode():
        doubling = fftgc.plan_filter(x, np.full(5, 2))
    for in_forward in (True, False):
        with FlopCounterMode(display=False) if in_forward else contextlib.nullcontext():
            loss = checkpoint(lambda a: (doubling * a).square().sum(), x, use_reentrant=False)
        with contextlib.nullcontext() if in_forward else FlopCounterMode(display=False):
            check(torch.autograd.grad(loss, x)[0], 8 * random(8, float))


def test_ordinary_subclasses_and_a_default_device_stay_on_fftgc(torch, put):
    values = random(17)  # a length that is never left to torch
    x, before = put(values), commits_and_hits(put(values))
    results = [fftgc.fft(torch.nn.Parameter(x)), fftgc.fft(x.as_subclass(type("Mine", (torch.Tensor,), {})))]
    with torch.device("meta"):
        results.append(fftgc.fft(x))
    assert commits_and_hits(x) == before + 3
    for y in results:
        check(y, np.fft.fft(values))


def test_a_subclass_that_wraps_other_tensors(torch, put):
    class Halved(torch.Tensor):
        """Stores half of its value."""

        def __new__(cls, half):
            self = cls._make_wrapper_subclass(cls, half.shape, dtype=half.dtype, device=half.device)
            self.half_of_it = half
            return self

        __torch_function__ = torch._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            return function(*(2 * a.half_of_it if type(a) is cls else a for a in args), **(kwargs or {}))

    values = random((3, 8))
    check(fftgc.fft(Halved(put(values))), np.fft.fft2(2 * values))


def test_tensors_without_memory(torch, put):
    x = put(random(8))
    for _ in range(3):
        fftgc.fft(x)
    check(fftgc.fft(torch._efficientzerotensor(8, dtype=x.dtype, device=x.device)), np.zeros(8))
    check(fftgc.fft(torch._efficientzerotensor(16, dtype=x.dtype, device=x.device)[8:]), np.zeros(8))
    for freed in x.clone(), x.repeat(2)[8:]:
        freed.untyped_storage().resize_(0)
        for arrays in (freed, None), (x, freed):
            with pytest.raises(TypeError, match="has none"):
                fftgc.fft(arrays[0], out=arrays[1])


def test_distributed_tensors(torch):
    run_python(
        """
        import logging, numpy as np, torch, torch.distributed as distributed, fftgc
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
        from support import assert_close, random

        logging.disable()
        distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
        mesh, values = init_device_mesh("cpu", (1,)), random((4, 8), float)
        for placement in (Replicate(), Shard(0), Shard(1)):
            x = distribute_tensor(torch.tensor(values), mesh, [placement]).requires_grad_()
            y = fftgc.rfft(x, 1)
            assert y.placements == (Shard(0) if placement == Shard(0) else Replicate(),)
            assert_close(y.full_tensor().numpy(force=True), np.fft.rfft(values))
            (fftgc.plan_multiply(x, x) * fftgc.irfft(y, 8, 1)).sum().backward()
            assert_close(x.grad.full_tensor().numpy(), 2 * values)
        distributed.destroy_process_group()
    """,
        env={"GLOO_SOCKET_IFNAME": "lo"},
    )


@pytest.mark.filterwarnings("ignore")
def test_compile_and_export(torch, put):
    plan = fftgc.plan_rfft(put(random((3, 8), float)), 1)

    class Model(torch.nn.Module):
        def forward(self, x):
            return fftgc.irfft(2 * (plan * (x + 1)), 8, 1) - 2

    first = put(random((3, 8), float))
    for model in torch.compile(Model(), backend="aot_eager"), torch.export.export(Model(), (first,)).module():
        for seed in range(4):
            values = random((3, 8), float, seed)
            x = put(values).requires_grad_(seed == 3)
            check(y := model(x), 2 * values)
        y.sum().backward()
        check(x.grad, np.full((3, 8), 2.0))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", [fftgc.fft_, lambda x, dims: fftgc.fft(x, dims, out=np.empty_like(x))])
def test_compile_over_numpy_arrays_of_several_shapes(call):
    torch = require("torch")
    torch.compiler.reset()
    compiled = torch.compile(lambda x: call(2 * x, 1), backend="eager")
    for n in 58, 59, 62, 58:
        values = random((4, n), complex)
        assert_close(compiled(values), np.fft.fft(2 * values))


def test_a_response_that_needs_a_gradient_is_warned_of(torch, put):
    x, h = put(random(8)), torch.nn.Parameter(put(random(8)))
    with pytest.warns(UserWarning, match="no gradient") as caught:
        fftgc.plan_filter(x, h)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        fftgc.plan_filter(x, h.detach())
        with torch.no_grad():
            fftgc.plan_filter(x, h)
