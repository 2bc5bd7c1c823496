import weakref

import numpy as np
import pytest

import fftgc
from fftgc import numpy_fft
from fftgc.run.operation import NEWEST
from support import assert_close, double, filtered, random, require


@pytest.fixture
def torch():
    return require("torch")


@pytest.fixture(params=["cpu", "cuda"])
def put(request, torch):
    if request.param == "cuda":
        require("cufft")
        if not torch.cuda.is_available():
            pytest.skip("this build of torch has no CUDA")
    return lambda x: torch.tensor(x, device=request.param)


def check(tensor, wanted):
    assert_close(tensor.numpy(force=True), wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
def test_layouts(put, dtype):
    values = random((6, 10, 12), dtype)
    x = put(values)
    for view, same in (
        (x, values),
        (x.permute(2, 0, 1), values.transpose(2, 0, 1)),
        (x[1:, ::2], values[1:, ::2]),
    ):
        y = fftgc.fft(view, (0, 2))
        assert (type(y), y.device) == (type(x), x.device)
        check(y, np.fft.fftn(double(same), axes=(0, 2)))
    real = x.real if x.is_complex() else x
    check(fftgc.irfft(fftgc.rfft(real), 12), values.real)
    check(fftgc.fftshift(x, 1), np.fft.fftshift(values, 1))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_warm_call_notices_every_other_kind_of_tensor(torch, put):
    values = random((8, 8), np.complex64)
    x, y, wanted = put(values), put(values), np.fft.fft(values)
    plan = fftgc.plan_fft(x, 1)
    for call in plan, lambda x, out=None: numpy_fft.fft(x, out=out):
        for _ in range(2):
            check(call(x), wanted), check(call(x, y), wanted)
        check(call(x.conj()), np.fft.fft(values.conj()))
        check(call(torch._neg_view(x)), -wanted)
        check(call(x.T), np.fft.fft(values.T))
        check(call(x, y.conj()), wanted)
        check(call(torch.nn.Parameter(x, requires_grad=False)), wanted)
        check(torch.vmap(call)(torch.stack([x, 2 * x]))[1], 2 * wanted)
        assert call(x.clone().requires_grad_()).grad_fn is not None
        with torch.autograd.forward_ad.dual_level():
            dual = call(torch.autograd.forward_ad.make_dual(x, 2 * x))
            check(torch.autograd.forward_ad.unpack_dual(dual).tangent, 2 * wanted)
        with torch.inference_mode():
            frozen = call(x)
        assert frozen.is_inference() and not call(x).is_inference()
        with pytest.raises(ValueError, match="inference"):
            call(x, frozen)
        version = y._version
        call(x, y)
        assert y._version > version
        assert call(x.to("meta")).is_meta
        for wrong in x.to_sparse(), x.to_sparse_csr(), torch.nested.nested_tensor(list(x)):
            with pytest.raises(TypeError):
                call(wrong)


def test_a_result_is_an_ordinary_tensor(torch, put):
    for shape in (8,), (1, 8), (3, 1, 8), (4, 1 << 13):
        x = put(random(shape, float))
        for _ in range(3):
            y = fftgc.rfft(x, -1)
        assert (type(y), y.device, y.stride()) == (type(x), x.device, torch.empty(y.shape).stride())
        check(y.clone(), np.fft.rfft(x.numpy(force=True)))
        assert y.resize_(2 * y.numel()).is_contiguous()


def test_small_dtypes(torch, put):
    x = put(np.arange(8.0))
    for dtype, result in (
        (torch.bfloat16, torch.complex64),
        (torch.half, torch.complex64),
        (torch.int32, torch.cdouble),
    ):
        y = fftgc.fft(x.to(dtype))
        assert y.dtype == result
        check(y, np.fft.fft(np.arange(8.0)))


def test_lazy_conjugates_and_negations(put):
    values = random((4, 8))
    x = put(values)
    check(fftgc.fft(x.conj()), np.fft.fft2(values.conj()))
    check(fftgc.rfft(x.conj().imag), np.fft.rfft2(-values.imag))
    out = put(values).conj()
    assert fftgc.fft(x, out=out) is out
    check(out, np.fft.fft2(values))
    check(fftgc.fft_(x.conj()), np.fft.fft2(values.conj()))
    check(fftgc.plan_filter(x, put(values).conj()) * put(values), filtered(values, values.conj(), (0, 1)))


def test_in_place_uses_the_tensors_memory_and_autograd_sees_it(put):
    x, weights = put(random(8)), put(random(8)).requires_grad_()
    loss, address = (x * weights).abs().sum(), x.data_ptr()
    assert fftgc.fft_(x) is x and x.data_ptr() == address
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(RuntimeError, match="leaf"):
        fftgc.fft_(weights)
    check(weights, random(8))


PLANS = {
    "fft": lambda x: fftgc.plan_fft(x, 1),
    "scaled": lambda x: (2 - 1j) * fftgc.plan_ifft(x),
    "rfft": lambda x: fftgc.plan_rfft(x.real),
    "rfft of even length": lambda x: fftgc.plan_rfft(x.real, 0),
    "irfft": lambda x: fftgc.plan_irfft(x, 8),
    "brfft": lambda x: fftgc.plan_brfft(x, 9),
    "filter": lambda x: fftgc.plan_filter(x, random(5), 1),
    "real filter": lambda x: fftgc.plan_filter(x.real, random((4, 3))),
}


@pytest.mark.parametrize("name", PLANS)
def test_gradients(torch, put, name):
    plan = PLANS[name](put(random((4, 5))))
    x = put(random(plan.shape, plan.dtype)).requires_grad_()
    assert torch.autograd.gradcheck(plan, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(plan, x, fast_mode=True)


def test_gradients_of_real_input_and_of_writes(torch, put):
    x = put(random((3, 4), float)).requires_grad_()
    assert torch.autograd.gradcheck(fftgc.fft, x)
    assert torch.autograd.gradcheck(lambda x: fftgc.fft_(x * 1j, 0), x)
    assert torch.autograd.gradcheck(lambda x: fftgc.fft(x.T).mul_(2), x)
    assert torch.autograd.gradcheck(lambda x: fftgc.rfft(x, out=put(np.zeros((3, 3), complex))), x)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_a_tiny_transform_with_a_gradient_gives_the_same_bits_every_time(put, name, norm):
    values = random((2, 3, 5), float if name == "rfft" else complex)
    x, length = put(values).requires_grad_(), [9] * (name == "irfft")
    for dims in (2,), (1, 2):
        first, *others = (getattr(fftgc, name)(x, *length, dims, norm=norm) for _ in range(3))
        lengths = (3, *(length or [5]))[-len(dims) :]
        check(first, getattr(np.fft, f"{name}n")(values, lengths, dims, norm))
        assert first.is_contiguous()
        assert first.requires_grad and all(first.equal(each) for each in others)


def test_a_tiny_inverse_of_real_input_is_no_lazy_conjugate(torch, put):
    values = random(8, float)
    for _ in range(2):
        y = fftgc.ifft(put(values).requires_grad_())
        assert not y.is_conj()
        check(y, np.fft.ifft(values))


def test_a_plan_survives_being_forgotten_during_vmap(torch, put):
    """The mapped call makes an operation of its own, which may push the plan's out of the newest few."""
    for others in range(NEWEST - 6, NEWEST + 4):
        values = random(others, float)
        plan = fftgc.plan_multiply(x := put(values), put(values))
        for columns in range(others):
            fftgc.plan_multiply(np.empty((others, columns + 1)), np.ones(1))
        check(torch.vmap(plan)(x[None]), values[None] ** 2)
        check(plan * x, values**2)


def test_a_learned_array_on_another_device_is_refused(torch, gpu):
    x, w = torch.ones(64, device="cuda"), torch.ones(8, requires_grad=True)
    for call in (lambda w: fftgc.convolve(x, w), lambda w: fftgc.stft(x, w, 4)):
        with pytest.raises(TypeError, match="needs a gradient, so it must be on cuda"):
            call(w)
        assert call(w.detach()).is_cuda


def test_vmap(torch, put):
    values = random((3, 8))
    check(torch.vmap(fftgc.fft)(put(values)), np.fft.fft(values))


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_repeated_call_is_recorded_like_the_first(torch, put):
    """The lengths have a factor of 17, so no call is left to torch.fft."""
    values = random((17, 34), float)
    plan = 2 * fftgc.plan_fft(put(values), 1)
    for call in plan, lambda x: 2 * fftgc.fft(x, 1):
        for x in *[put(values) for _ in range(3)], put(values.T.copy()).T, torch.nn.Parameter(put(values)):
            for _ in range(2):
                y = call(x.requires_grad_()).mul_(3)
                (first,) = torch.autograd.grad(y.abs().square().sum(), x, create_graph=True)
                check(first, 72 * 34 * values)
                check(torch.autograd.grad(first.sum(), x)[0], np.full_like(values, 72 * 34))
    check(fftgc.fft(x[:, :17], 1), np.fft.fft(values[:, :17]))
    with pytest.raises(ValueError, match="shape"):
        plan(x[:, :17])
    with pytest.raises(TypeError, match="nested"):
        plan(torch.nested.nested_tensor(list(put(values)), requires_grad=True))


def test_a_repeated_node_keeps_its_descriptor_and_no_more(torch, put):
    x = put(random((4, 34))).requires_grad_()
    plan = fftgc.plan_fft(x, 1)
    y, descriptor = [plan * x for _ in range(3)][-1], weakref.ref(plan._operator.descriptor)
    del plan
    assert "Repeated" in y.grad_fn.name() and descriptor() is not None
    check(torch.autograd.grad(y, x, y)[0], 34 * x.numpy(force=True))
    del y
    assert descriptor() is None


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(4,), (3, 4), (1, 3, 4), (2, 1, 4), (2, 3, 4)], ids=str)
def test_a_repeated_convolution_is_one_node(torch, put, shape, dtype):
    from torch.utils.checkpoint import checkpoint

    x, kernel = put(random((2, 3, 7), float)).requires_grad_(), put(random(shape, dtype, 1)).requires_grad_()

    def layer(x, kernel):
        return fftgc.convolve(x, kernel, 2, mode="same")

    for _ in range(2):  # at first, the two passes go different ways
        y = checkpoint(layer, x, kernel, use_reentrant=False)
        gradients = torch.autograd.grad(y, (x, kernel), y)
        y = layer(x, kernel)
        assert "WithOperand" in y.grad_fn.name()
        assert all(map(torch.equal, torch.autograd.grad(y, (x, kernel), y), gradients))
    assert torch.autograd.gradcheck(layer, (x, kernel), check_batched_grad=True)
    assert torch.autograd.gradgradcheck(layer, (x, kernel))
    assert torch.autograd.gradgradcheck(layer, (x.detach(), kernel))


@pytest.mark.parametrize(
    ("shape", "taps"),
    [((70, 3, 600), (3, 600)), ((5, 2, 600), (1, 2, 300)), ((3, 40000), (9,)), ((24, 32, 2048), (32, 2048))],
)
def test_the_gradients_of_a_repeated_convolution(torch, put, shape, taps):
    """With more rows than the host adds up itself, with leading ones, in blocks, and on fused kernels."""
    x, kernel, weights = (put(random(each, float, k)) for k, each in enumerate([shape, taps, shape]))
    arrays, n = (x.requires_grad_(), kernel.requires_grad_()), shape[-1]
    wanted = torch.fft.irfft(torch.fft.rfft(x, 2 * n) * torch.fft.rfft(kernel, 2 * n))[..., :n]
    wanted = torch.autograd.grad(wanted, arrays, weights)
    for _ in range(3):
        found = torch.autograd.grad(fftgc.convolve(x, kernel, -1, mode="causal"), arrays, weights)
        for ours, theirs in zip(found, wanted, strict=True):
            check(ours, theirs.numpy(force=True))


def test_checkpointing_a_kernel_that_needs_no_padding(torch, put):
    from torch.utils.checkpoint import checkpoint

    x, kernel = (put(random(shape, float)).requires_grad_() for shape in [(3, 1), (3, 8)])
    y = checkpoint(fftgc.convolve, x, kernel, 1, use_reentrant=False)
    with torch.no_grad():
        fftgc.convolve(x, kernel, 1)
    check(torch.autograd.grad(y.sum(), kernel)[0], x.expand(3, 8).numpy(force=True))


def test_a_repeated_vmap(torch, put):
    values = random((17, 17, 17))
    x, plan = put(values), fftgc.plan_fft(put(values[0, 0]))
    for _ in range(3):
        check(torch.vmap(plan)(x[0]), np.fft.fft(values[0]))
        check(torch.vmap(plan, 1)(x[0]), np.fft.fft(values[0].T))
        check(torch.vmap(torch.vmap(plan))(x), np.fft.fft(values))
        outer = torch.vmap(lambda row: torch.vmap(lambda number: number * plan(row))(x[0, 0]))(x[1])
        check(outer, np.fft.fft(values[1])[:, None] * values[0, 0, :, None])
        learned = x[0].clone().requires_grad_()
        y = torch.vmap(plan)(learned)
        check(torch.autograd.grad(y, learned, y)[0], 17 * values[0])


def test_forward_mode_over_mapped_kernels(torch, put):
    values, kernels = random(16, float), random((3, 5), float, 1)
    mapped = torch.vmap(lambda kernel: fftgc.convolve(put(values), kernel))
    for result in torch.func.jvp(mapped, (put(kernels),), (put(kernels),)):
        check(result, np.array([np.convolve(values, each) for each in kernels]))


def test_a_sparse_response_is_refused(torch):
    with pytest.raises(TypeError, match="dense"):
        fftgc.plan_filter(torch.ones(16), torch.ones(9).to_sparse())


def test_tensors_that_are_refused(torch):
    with pytest.raises(TypeError, match="dense tensors"):
        fftgc.fft(torch.ones(4).to_sparse())
    with pytest.raises(TypeError, match="out must be a torch"):
        fftgc.fft(torch.ones(4), out=np.empty(4, np.complex64))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_warm_plan_still_notices_what_is_unusual(torch, put, dtype):
    values = random((8, 8), dtype)
    x, real = put(values), dtype is np.float32
    plan, reference = (fftgc.plan_rfft(x), np.fft.rfft2) if real else (fftgc.plan_fft(x), np.fft.fft2)
    for _ in range(3):
        check(plan * x, reference(double(values)))
    check(plan * x.T, reference(double(values.T)))
    check(plan * x.conj(), reference(double(values.conj())))
    check(plan * put(np.append(dtype(0), values))[1:].view(8, 8), reference(double(values)))
    check(torch.vmap(plan)(x[None])[0], reference(double(values)))
    assert (plan * x.clone().requires_grad_()).grad_fn is not None
    with torch.autograd.forward_ad.dual_level():
        y = plan * torch.autograd.forward_ad.make_dual(x, 2 * x)
        check(torch.autograd.forward_ad.unpack_dual(y).tangent, 2 * reference(double(values)))
    with pytest.raises(ValueError, match="shape"):
        plan * x.view(4, 16)


def test_inside_torch_func(torch, put):
    x = put(random(4, np.float64))
    for transform in (fftgc.rfft, lambda a: fftgc.plan_rfft(a) * a, lambda a: a[:3] * fftgc.rfft(x)):
        ours = torch.func.grad(lambda a, f=transform: f(a).abs().square().sum())(x)
        a = x.clone().requires_grad_()
        transform(a).abs().square().sum().backward()
        check(ours, a.grad.numpy(force=True))
    values = random((3, 4))
    check(torch.vmap(fftgc.fft_)(put(values)), np.fft.fft(values))
    assert torch.vmap(fftgc.rfft)(put(np.ones((0, 4)))).shape == (0, 3)
    doubled = torch.func.grad(lambda a: (fftgc.plan_filter(a, np.full(3, 2), effort="measure") * a).sum())
    check(doubled(x), np.full(4, 2.0))


def test_out_loses_its_old_tangent(torch, put):
    forward, x = torch.autograd.forward_ad, put(random(4))
    with forward.dual_level():
        out = forward.make_dual(x.clone(), x.clone())
        assert not forward.unpack_dual(fftgc.fft(x, out=out)).tangent.any()


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_done_right_is_refused(torch, put):
    x = put(np.ones(4))
    for _ in range(3):
        fftgc.rfft(x)
    for message, call in {
        "trace": lambda: torch.jit.trace(lambda a: fftgc.rfft(a), x),
        "masked": lambda: fftgc.rfft(torch.masked.masked_tensor(x, x > 0)),
        "nested": lambda: fftgc.rfft(torch.nested.nested_tensor([x, x[:2]])),
    }.items():
        with pytest.raises(TypeError, match=message):
            call()


def test_tensors_stay_resizable(put):
    x = put(random(4))
    assert fftgc.fft(x).resize_(100).shape == x.resize_(100).shape
