"""Every kind of plan on torch's tensors, and under its derivatives and tracers."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from catalog import CASES, KERNEL, WINDOW, Library, short_time

import fftgc
from support import assert_close, double, missing, random, require

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture
def torch():
    return require("torch")


@pytest.fixture(params=["cpu", "cuda"])
def lib(request, torch):
    if request.param == "cuda" and not torch.cuda.is_available():
        missing("cufft", "torch has no GPU")
    return Library(lambda x: torch.tensor(np.array(x), device=request.param))


def check(tensor, wanted):
    assert_close(tensor.numpy(force=True), wanted)


def check_derivatives(torch, function, *arrays):
    arrays = [each.requires_grad_() for each in arrays]
    options = {"fast_mode": True, "check_undefined_grad": False}
    assert torch.autograd.gradcheck(
        function, arrays, check_forward_ad=True, check_batched_grad=True, **options
    )
    assert torch.autograd.gradgradcheck(function, arrays, **options)


@every_case
def test_values_and_derivatives(torch, lib, case):
    plan, x = case.planned(lib), lib.put(case.values(1))
    wanted = case.wanted(case.values(1))
    for _ in range(2):  # without autograd, and with it
        check(plan * x, wanted)
        check((-2 * plan).power(x), 4 * abs(wanted) ** 2)
        x.requires_grad_()
    check_derivatives(torch, 3 * plan, x)
    check_derivatives(torch, (3 * plan).power, x)
    check_derivatives(
        torch, plan.inv if case.inverse else plan.H, lib.put(random(wanted.shape, wanted.dtype))
    )


@every_case
def test_vmap(torch, lib, case):
    plan, batch = case.planned(lib), np.stack([case.values(seed) for seed in range(3)], -1)
    wanted = np.stack([case.wanted(batch[..., i]) for i in range(3)])
    check(torch.vmap(plan, -1)(lib.put(batch)), wanted)
    check(torch.vmap(plan.power, -1)(lib.put(batch)), abs(wanted) ** 2)


@every_case
def test_a_trace_is_right_on_other_values(lib, case):
    from torch.fx.experimental.proxy_tensor import make_fx

    plan = -2 * case.planned(lib)
    back, first, second = (
        plan.inv if case.inverse else plan.H,
        lib.put(case.values(1)),
        lib.put(case.values(2)),
    )

    def there_and_back(x):
        y = plan * x
        return y, back.power(y)

    for got, wanted in zip(make_fx(there_and_back)(first)(second), there_and_back(second), strict=True):
        check(got, wanted.numpy(force=True))


@pytest.mark.parametrize("form", ["plain", "H", "inv", "power"])
@pytest.mark.parametrize("dtypes", ["DD", "Dd", "dD", "dd"])
def test_gradients_reach_w(torch, lib, dtypes, form):
    def function(x, w):
        product = fftgc.plan_multiply(x, w)
        plan = 2 * fftgc.plan_dct(product * x.detach(), 1) @ product
        if form in ("H", "inv"):
            return getattr(plan, form) * x
        return plan.power(x) if form == "power" else plan * x

    check_derivatives(
        torch, function, lib.put(random((2, 3), dtypes[0])), lib.put(random((3,), dtypes[1], 1) + 3)
    )


def test_a_parameter_is_trained_through_one_plan(torch, lib):
    x, w = lib.put(random((3, 1), "f")), torch.nn.Parameter(lib.put(random((2, 1, 4), "f", 1)))
    plan = fftgc.plan_rfft(x * w, 2) @ fftgc.plan_multiply(x, w)
    for _ in range(4):
        (wanted,) = torch.autograd.grad(torch.fft.rfft((x * w).double()).abs().square().sum(), w)
        (gradient,) = torch.autograd.grad(plan.power(x).sum(), w)
        check(gradient, wanted.numpy(force=True))
        with torch.no_grad():
            w -= 0.01 * gradient


def test_vmap_over_w_and_over_a_kernel(torch, lib):
    x, w = random((6,), "d"), random((3, 6), "d", 1)
    tensor = lib.put(x)
    product = torch.vmap(lambda w: fftgc.plan_rfft(tensor) @ fftgc.plan_multiply(tensor, w) * tensor)
    check(product(lib.put(w)), np.fft.rfft(w * x))
    check(torch.vmap(lambda w: fftgc.convolve(tensor, w))(lib.put(w)), [np.convolve(x, each) for each in w])


@pytest.mark.parametrize("mode", ["full", "same", "valid", "causal"])
@pytest.mark.parametrize(
    ("shape", "taps", "dtypes"), [((2, 6), (3,), "dd"), ((1, 5), (2, 4), "dD"), ((1, 8300), (3,), "Dd")]
)
def test_convolve_is_differentiable_in_both_arguments(torch, lib, shape, taps, dtypes, mode):
    x, kernel = lib.put(random(shape, dtypes[0])), lib.put(random(taps, dtypes[1], 1))
    check_derivatives(torch, lambda x, kernel: fftgc.convolve(x, kernel, 1, mode=mode), x, kernel)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_a_half_precision_convolution_is_computed_in_single(torch, lib, name):
    half = getattr(torch, name)
    x, kernel = (lib.put(random(shape, "f", 1)).to(half) for shape in [(2, 50), (7,)])
    exact = [each.double().numpy(force=True) for each in (x, kernel[None])]
    wanted = lib.put(scipy.signal.fftconvolve(*exact, axes=1)[:, :50])
    plan, out = fftgc.plan_convolve(x, kernel, 1, mode="causal"), torch.empty_like(x)
    assert fftgc.convolve(x, kernel, 1, mode="causal", out=out) is out
    for y in (
        out,
        *(plan * x for _ in range(3)),
        *(fftgc.convolve(x, kernel, 1, mode="causal") for _ in range(3)),
    ):
        assert y.dtype == half
        torch.testing.assert_close(y.double(), wanted, rtol=torch.finfo(half).eps / 2, atol=1e-5)
    gradients = torch.autograd.grad(
        fftgc.convolve(x.requires_grad_(), kernel.requires_grad_(), 1).sum(), (x, kernel)
    )
    for gradient, other in zip(gradients, exact[::-1], strict=True):
        torch.testing.assert_close(gradient, torch.full_like(gradient, other.sum()))


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_other_plans_read_half_precision_and_give_single(torch, lib, name):
    x = lib.put(random((3, 16), "f")).to(getattr(torch, name))
    exact = x.double().numpy(force=True)
    for y, wanted in [
        (fftgc.plan_multiply(x, x) * x, exact * exact),
        (fftgc.rfft(x, 1, n=20), np.fft.rfft(exact, 20)),
        (fftgc.idct(fftgc.dct(x)), exact),
        (fftgc.stft(x, x[0, :4], 2), short_time(exact, exact[0, :4], 2)),
    ]:
        assert y.dtype in (torch.float32, torch.complex64)
        check(y, wanted)


def test_the_one_shots_are_differentiable_and_traced(torch, lib):
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x, kernel, window):
        return fftgc.stft(fftgc.convolve(fftgc.dst(x, type=3), kernel), window, 2, pad=1)

    x, window = random((9,), "d"), lib.put(double(WINDOW))
    check_derivatives(torch, lambda x: function(x, lib.put(double(KERNEL)), window), lib.put(x))
    traced = make_fx(function)(lib.put(0 * x), lib.put(np.ones(3)), 0 * window)
    wanted = short_time(np.convolve(scipy.fft.dst(x, 3), KERNEL), WINDOW, 2, pad=1)
    check(traced(lib.put(x), lib.put(double(KERNEL)), window), wanted)


def test_the_window_gets_a_gradient(torch, lib):
    check_derivatives(
        torch, lambda x, w: fftgc.stft(x, w, 2, n=6), lib.put(random((2, 9), "d")), lib.put(double(WINDOW))
    )


@pytest.mark.parametrize("modes", [4, 24])
def test_gradients_reach_every_array_of_a_long_chain(torch, lib, modes):
    """With few modes, the chain is differentiated in parts."""

    def function(x, coils, response, mask):
        spread = fftgc.plan_multiply(x, coils)
        low = fftgc.plan_fft(coils, 1, modes=modes) @ spread
        weigh = fftgc.plan_multiply(low * x, response)
        return (2j * fftgc.plan_multiply(x, mask).inv @ low.H @ weigh.H @ low) * x

    arrays = random(24), random((3, 24), "D", 1), random(modes, "D", 2), random(24, "d", 3) + 4
    check_derivatives(torch, function, *map(lib.put, arrays))


@pytest.mark.parametrize("scale", [2.0, 1 - 2j])
def test_a_scaled_product_gives_an_optimiser_what_it_takes(torch, lib, scale):
    x, w = lib.put(random((2, 3))), lib.put(random((2, 3), "D", 1))
    check_derivatives(torch, lambda x, w: scale * fftgc.plan_multiply(x, w) * x, x, w)
    assert not torch.autograd.grad(fftgc.plan_multiply(x, w) * x, w, x)[0].is_conj()


def test_a_change_before_the_backward_pass_is_noticed(torch, lib):
    x, w = lib.put(random(4)).requires_grad_(), lib.put(random(4))
    y = fftgc.plan_multiply(x, w) * x
    w *= 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward(w)


@pytest.mark.filterwarnings("ignore")
def test_all_of_torch_func(torch, lib):
    def ours(x, w):
        return fftgc.plan_rfft(x, n=8).power(fftgc.convolve(x, w, mode="causal")).sum()

    def theirs(x, w):
        y = torch.fft.irfft(torch.fft.rfft(x, 10) * torch.fft.rfft(w, 10))[:5]
        return torch.view_as_real(torch.fft.rfft(y, 8)).square().sum()

    func, x, w = torch.func, lib.put(random(5, "d")), lib.put(random(3, "d", 1))
    xs, ws = lib.put(random((4, 5), "d", 2)), lib.put(random((3, 2), "d", 3))
    for use in (
        lambda f: func.grad(f, 1)(x, w),
        lambda f: func.vjp(f, x, w)[1](x[0])[1],
        lambda f: func.jvp(f, (x, w), (x.flip(0), w.flip(0)))[1],
        lambda f: func.hessian(f, 1)(x, w),
        lambda f: func.jacrev(func.jacrev(f), 1)(x, w),
        lambda f: func.jacfwd(func.jacfwd(f), 1)(x, w),
        lambda f: func.vmap(func.grad(f, 1), (0, None))(xs, w),
        lambda f: func.grad(lambda w: func.vmap(f, (0, None))(xs, w).sum())(w),
        lambda f: func.vmap(func.vmap(f, (None, 1)), (0, None))(xs, ws),
        lambda f: func.vmap(lambda each: each * f(x, w))(xs),
        lambda f: func.functionalize(func.grad(f))(x, w),
        lambda f: func.linearize(f, x, w)[1](x.flip(0), w.flip(0)),
        lambda f: torch.autograd.functional.hessian(lambda w: f(x, w), w, vectorize=True),
    ):
        check(use(ours), use(theirs).numpy(force=True))


def test_vmap_is_one_transform(torch, lib):
    x, windows = lib.put(random((40, 9), "d")), lib.put(random((40, 4), "d", 1))
    mapped, before = torch.vmap(lambda x, w: fftgc.stft(x, w, 2)), fftgc.memory.stats(x)
    pairs = zip(x.numpy(force=True), windows.numpy(force=True), strict=True)
    check(mapped(x, windows), [short_time(*pair, 2) for pair in pairs])
    after = fftgc.memory.stats(x)
    assert after.commits + after.cache_hits == before.commits + before.cache_hits + 1
