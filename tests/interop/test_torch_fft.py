"""``fftgc.torch_fft`` beside ``torch.fft``."""

import inspect
import re

import numpy as np
import pytest
from test_torch import check, put, torch  # noqa: F401

import fftgc
from support import random

# ruff: noqa: F811

NAMES = [i + stem + end for stem in ("fft", "rfft", "hfft") for i in ("", "i") for end in ("", "2", "n")]


def test_the_names_and_signatures_are_torchs(torch):
    assert set(fftgc.torch_fft.__all__) == {*torch.fft.__all__, *NAMES}
    for name in NAMES:
        ours = inspect.signature(getattr(fftgc.torch_fft, name))
        bare = [each.replace(annotation=each.empty) for each in ours.parameters.values()]
        theirs = re.search(r"\(input.*\)", getattr(torch.fft, name).__doc__)[0]
        assert str(inspect.Signature(bare)) == theirs


def drawn(name, rng):
    shape = tuple(rng.integers(2, 9, rng.integers(2, 5)).tolist())
    count = {"2": 2, "n": rng.integers(1, len(shape) + 1)}.get(name[-1], 1)
    dims = (rng.permutation(len(shape))[:count] - len(shape) * rng.integers(2, size=count)).tolist()
    lengths = rng.integers(1, 12, count).tolist()
    if name[-1] in "2n":
        options = {"s": [-1 if rng.random() < 0.2 else n for n in lengths], "dim": dims}
    else:
        options = {"n": lengths[0], "dim": dims[0]}
    options["norm"] = str(rng.choice(["backward", "ortho", "forward"]))
    is_real = name.startswith(("rfft", "ihfft")) or rng.random() < 0.3
    values = random(shape, "dD"[not is_real], rng.integers(1000))
    return values, {key: value for key, value in options.items() if rng.random() < 0.6}


@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients(torch, put, name):
    rng = np.random.default_rng(NAMES.index(name))
    for _ in range(12):
        values, options = drawn(name, rng)
        # The reference is the host's, since cuFFT's real inverse of a spectrum that is not Hermitian varies.
        reference, x = torch.tensor(values, requires_grad=True), put(values)
        if rng.random() < 0.3:
            x = x.mT.contiguous().mT
        wanted = getattr(torch.fft, name)(reference, **options)
        weights = random(wanted.shape, "dD"[wanted.is_complex()])
        wanted.backward(torch.tensor(weights))
        before = fftgc.memory.stats(x)
        for needs_gradient in False, True, True:
            got = getattr(fftgc.torch_fft, name)(x.requires_grad_(needs_gradient), **options)
            assert (got.dtype, got.device, got.is_contiguous()) == (wanted.dtype, x.device, True)
            check(got, wanted.numpy(force=True))
            if needs_gradient:
                check(torch.autograd.grad(got, x, put(weights))[0], reference.grad.numpy(force=True))
        after = fftgc.memory.stats(x)
        assert after.commits + after.cache_hits > before.commits + before.cache_hits  # it was fftgc that ran


def test_dtypes(torch, put):
    for dtype in torch.bool, torch.uint8, torch.int64, torch.float32, torch.complex64:
        x = put(np.arange(6.0)).to(dtype)
        for name in "fft", "irfft", "fft":
            torch.testing.assert_close(getattr(fftgc.torch_fft, name)(x), getattr(torch.fft, name)(x))


def test_out(torch, put):
    values = random((3, 8))
    for out in put(0 * values), put(0 * values.T).T, put(values[:0, 0]):
        assert fftgc.torch_fft.fft(put(values), out=out) is out
        check(out, np.fft.fft(values))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fft", {"n": 0}),
        ("fft", {"n": 2.0}),
        ("fft", {"dim": 2}),
        ("fft", {"dim": None}),
        ("fft", {"norm": "both"}),
        ("rfft", {}),
        ("fftn", {"dim": (0, 0)}),
        ("fftn", {"s": (2, 2, 2)}),
        ("fft2", {"s": (4,)}),
        ("irfftn", {"dim": ()}),
        ("fft", {"out": 3}),
    ],
)
def test_errors_are_torchs(torch, put, name, options):
    x = put(random((3, 4)))
    with pytest.raises((RuntimeError, TypeError, IndexError)) as theirs:
        getattr(torch.fft, name)(x, **options)
    with pytest.raises(theirs.type):
        getattr(fftgc.torch_fft, name)(x, **options)


@pytest.mark.filterwarnings("ignore")
def test_tracers_that_fftgc_cannot_serve_get_torchs_own(torch, put):
    def function(x):
        return fftgc.torch_fft.rfft(x)

    values = random(8, float)
    for traced in torch.jit.trace(function, put(0 * values)), torch.fx.symbolic_trace(function):
        check(traced(put(values)), np.fft.rfft(values))
