"""``norm``, ``n``, ``modes`` and ``centered``."""

import numpy as np
import pytest
from catalog import centered, check_adjoint, low_modes

from support import double, random

NORMS = [None, "backward", "ortho", "forward"]


def fitted(x, axis, n, middle=False):
    """Padded or cut at the end, or so that index ``len // 2`` lands on ``n // 2``."""
    x = np.moveaxis(x, axis, 0)
    y = np.zeros((n, *x.shape[1:]), x.dtype)
    for i in range(len(x)):
        if 0 <= (j := i + (n // 2 - len(x) // 2) * middle) < n:
            y[j] = x[i]
    return np.moveaxis(y, 0, axis)


@pytest.mark.parametrize("norm", NORMS)
def test_norm(target, norm):
    z, dims = random((5, 3, 6), np.complex64), (2, 0)
    for name in "fft", "ifft", "rfft", "irfft", "fft_", "ifft_":
        x, d = z.real if name == "rfft" else z, [9] * (name == "irfft")
        wanted = getattr(np.fft, name.rstrip("_") + "n")(double(x), [6, 9] if d else None, dims, norm)
        target.check(getattr(target, name)(target.put(x), *d, dims, norm=norm), wanted)
        plan = getattr(target, f"plan_{name}")(target.put(x), *d, dims, norm=norm)
        target.check(plan * target.put(x), wanted)
        if not d:
            target.check(plan.inv * target.put(wanted.astype(np.complex64)), x)


@pytest.mark.parametrize("n", [1, 4, 7, (3, 8), (9, 2), (6, 5), [np.int64(6), 11]])
@pytest.mark.parametrize("name", ["fft", "rfft"])
def test_n_pads_or_cuts(target, name, n):
    x, lengths = random((5, 2, 6), "d" if name == "rfft" else "D"), np.broadcast_to(n, 2)
    wanted = getattr(np.fft, name + "n")(x, lengths, (2, 0), "ortho")
    target.check(getattr(target, name)(target.put(x), (2, 0), n=n, norm="ortho"), wanted)
    plan = getattr(target, f"plan_{name}")(target.put(x), (2, 0), n=n, norm="ortho")
    kept = np.zeros_like(x)
    kept[: lengths[1], :, : lengths[0]] = x[: lengths[1], :, : lengths[0]]
    target.check(plan.inv * target.put(wanted), kept)


@pytest.mark.parametrize("length", [5, 6])
def test_modes_keeps_the_low_frequencies_as_they_are(target, length):
    z = random((length, length))
    for m in range(1, length + 1):
        spectrum = np.fft.fft2(z)
        target.check(target.fft(target.put(z), modes=m), low_modes(low_modes(spectrum, 0, m), 1, m))
        spectrum, plan = np.fft.rfft2(z.real), target.plan_rfft(target.put(z.real), modes=(m, m))
        wanted = low_modes(spectrum, 0, m)[:, : m // 2 + 1]
        assert plan.output_shape == np.fft.rfft2(np.ones((m, m))).shape
        target.check(plan * target.put(z.real), wanted)
        spectrum[(m + 1) // 2 : length - m // 2] = spectrum[:, m // 2 + 1 :] = 0
        target.check(plan.inv * target.put(wanted), np.fft.irfft2(spectrum, z.shape))


def test_modes_are_counted_in_the_padded_spectrum(target):
    z = random((3, 5))
    wanted = low_modes(np.fft.fft(z, 12, norm="forward"), 1, 8)
    target.check(target.fft(target.put(z), 1, n=12, modes=8, norm="forward"), wanted)
    target.check(target.rfft(target.put(z.real), 1, n=12, modes=8), np.fft.rfft(z.real, 12)[:, :5])


@pytest.mark.parametrize("shape", [(4, 6), (5, 7), (6, 1), (2, 3, 5)])
def test_centered(target, shape):
    z, dims = random(shape), (-1, 0)
    for name, wanted in {
        "fft": centered(np.fft.fftn, z, dims),
        "ifft": centered(np.fft.ifftn, z, dims),
        "bfft": centered(np.fft.ifftn, z, dims, norm="forward"),
    }.items():
        target.check(getattr(target, name)(target.put(z), dims, centered=True), wanted)
        x = target.put(z)
        assert getattr(target, f"{name}_")(x, dims, centered=True) is x
        target.check(x, wanted)
        assert getattr(target, f"plan_{name}_")(x, dims, centered=True).inv * x is x
        target.check(x, z)


@pytest.mark.parametrize("n", [3, 4, 8, 9])
@pytest.mark.parametrize("length", [5, 6])
def test_centered_with_n_and_modes(target, length, n):
    z = random((length, 2))
    spectrum = centered(np.fft.fftn, fitted(z, 0, n, True), (0,))
    for m in None, 2, 3:
        plan = target.plan_fft(target.put(z), 0, n=n, modes=m, centered=True)
        wanted = fitted(spectrum, 0, m or n, True)
        target.check(plan * target.put(z), wanted)
        back = centered(np.fft.ifftn, fitted(wanted, 0, n, True), (0,))
        target.check(plan.inv * target.put(wanted), fitted(back, 0, length, True))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rfft", {"n": (2, 4)}),
        ("rfft", {"n": (4, 5), "modes": (2, 4), "norm": "ortho"}),
        ("rfft", {"modes": (2, 2)}),
        ("fft", {"n": (2, 5), "modes": (2, 4), "centered": True}),
    ],
)
def test_the_adjoints_are_exact(target, name, options):
    plan = getattr(target, f"plan_{name}")(target.put(np.zeros((3, 3))), **options)
    check_adjoint(target, plan)
    check_adjoint(target, plan.inv)


def test_empty_batches_and_padding_from_nothing(target):
    empty = target.put(np.zeros((0, 6)))
    plan = target.plan_rfft(empty, 1, n=10, modes=4)
    assert (plan * empty).shape == (0, 3) and (plan.inv * (plan * empty)).shape == (0, 6)
    assert target.fft(empty, 1, centered=True).shape == (0, 6) and plan.power(empty).shape == (0, 3)
    out = target.put(np.full((4, 6), np.nan, complex))
    target.check(target.fft(empty, 0, n=4, out=out), np.zeros((4, 6)))


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (ValueError, "norm", {"norm": "unitary"}),
        (ValueError, "n must", {"n": 0}),
        (ValueError, "n must", {"n": (4, -1)}),
        (ValueError, "entries", {"n": (4,)}),
        (ValueError, "entries", {"modes": (2, 2, 2)}),
        (ValueError, "modes must", {"modes": 0}),
        (ValueError, "more than the length", {"modes": 5}),
        (ValueError, "more than the length", {"modes": 4, "n": 3}),
        (TypeError, "integer", {"n": 4.0}),
        (TypeError, "integer", {"modes": (2, True)}),
        (TypeError, "centered", {"centered": "yes"}),
    ],
)
def test_bad_options(target, error, words, options):
    x, out = target.put(random((4, 6))), target.put(np.ones((4, 6), complex))
    target.fft(x, n=4), target.fft(x, modes=(2, 1))  # equal arguments of the right types
    with pytest.raises(error, match=words):
        target.fft(x, out=out, **options)
    with pytest.raises(error, match=words):
        target.plan_fft(x, **options)
    target.check(out, np.ones((4, 6)))


def test_the_options_are_keyword_only_and_only_where_they_apply(target):
    x = target.put(random((4,)))
    for call in (
        lambda: target.fft(x, 0, "ortho"),
        lambda: target.bfft(x, norm="ortho"),
        lambda: target.ifft(x, modes=2),
        lambda: target.fft_(x, n=4),
        lambda: target.rfft(x.real, centered=True),
    ):
        with pytest.raises(TypeError, match="argument"):
            call()
