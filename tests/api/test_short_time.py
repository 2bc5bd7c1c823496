"""``stft`` and ``plan_stft``."""

import numpy as np
import pytest
from catalog import check_adjoint, matrix, parts, short_time

from support import assert_close, random


@pytest.mark.parametrize("dtype", [*"fD"])
@pytest.mark.parametrize(
    ("shape", "length", "hop", "options"),
    [
        ((40,), 8, 2, {}),
        ((3, 41), 7, 3, {"n": 12, "pad": 3}),
        ((23, 2), 4, 6, {"dim": 0}),
        ((2, 9, 3), 9, 5, {"dim": -2, "n": 11}),
        ((1, 2), 6, 1, {"pad": 7}),
        ((5, 1), 1, 1, {}),
    ],
)
def test_values(target, shape, length, hop, options, dtype):
    x, window = random(shape, dtype), random((length,), np.float64, 1)
    arrays, wanted = (target.put(x), target.put(window)), short_time(x, window, hop, **options)
    y = target.stft(*arrays, hop, **options)
    assert y.dtype == dtype.upper()
    target.check(y, wanted)
    y[...] = 0
    assert target.stft(*arrays, hop, out=y, **options) is y
    target.check(y, wanted)
    target.check(target.plan_stft(*arrays, hop, **options) * arrays[0], wanted)


@pytest.mark.parametrize(
    ("dtype", "window", "hop", "options"),
    [
        ("D", [1, 2, 3], 1, {}),
        ("D", [0, 1, 2, 0], 2, {"n": 5, "pad": 1}),
        ("D", [1, -2], 3, {}),
        ("d", [0, 2, 1, 1], 3, {}),
    ],
)
def test_the_adjoint_is_exact_and_the_inverse_is_least_squares(target, dtype, window, hop, options):
    x = target.put(np.zeros(8, dtype))
    plan = target.plan_stft(x, target.put(np.array(window)), hop, **options)
    dense, y = matrix(lambda x: short_time(x, window, hop, **options), (8,), dtype), random(plan.output_shape)
    check_adjoint(target, plan)
    check_adjoint(target, plan.inv)
    # A half spectrum stands for the whole, in which the paired bins come twice.
    weights = parts(np.ones_like(y) * (1 + 1j) * (np.sqrt([1, 2, 1]) if dtype == "d" else 1))
    best = np.linalg.lstsq(weights[:, None] * dense, weights * parts(y), 1e-10)[0]
    assert_close(parts(target.get(plan.inv * target.put(y))), best)


def test_samples_that_no_window_weighs_come_back_as_zeros(target):
    x = random((2, 1000), np.float32)
    plan = target.plan_stft(target.put(x), target.put(np.hanning(8)), 10)
    back = target.get(plan.inv * (plan * target.put(x)))
    weighed = np.isin(np.arange(1000) % 10, range(1, 7))
    assert not back[:, ~weighed].any()
    assert_close(back, x * weighed)


def test_the_plan_copies_the_window_and_the_one_shot_reads_it_at_each_call(target):
    x, weights = random((30,), "d"), np.hamming(6)
    window = target.put(weights)
    plan = target.plan_stft(target.put(x), window, 2)
    for factor in 1, 2, 4, 8:
        target.check(target.stft(target.put(x), window, 2), factor * short_time(x, weights, 2))
        window *= 2
        target.check(plan * target.put(x), short_time(x, weights, 2))
    target.check(plan.inv * (plan * target.put(x)), x)


def test_a_spectrogram_of_integers_with_a_window_from_the_host(target):
    x, window = (1000 * random((3, 2000), "d")).astype(np.int16), np.hanning(64).astype(np.float32)
    target.check(target.stft(target.put(x), window, 16), short_time(x, window, 16))
    plan = target.plan_stft(target.put(x.astype(np.float32)), window, 16)
    target.check(plan.power(target.put(x)), abs(short_time(x, window, 16)) ** 2)


def test_an_empty_batch(target):
    x = target.put(np.zeros((0, 16)))
    plan = target.plan_stft(x, target.put(np.ones(4)), 2)
    assert (plan * x).shape == (0, 7, 3) and (plan.inv * (plan * x)).shape == (0, 16)


@pytest.mark.parametrize(
    ("error", "words", "window", "options"),
    [
        (TypeError, "real", np.ones(4, complex), {}),
        (ValueError, "one dimension", np.ones((1, 4)), {}),
        (ValueError, "empty", np.ones(0), {}),
        (ValueError, "the signal only", np.ones(9), {}),
        (ValueError, "hop", np.ones(4), {"hop": 0}),
        (TypeError, "hop", np.ones(4), {"hop": 2.0}),
        (ValueError, "less than the window", np.ones(4), {"n": 3}),
        (ValueError, "pad", np.ones(4), {"pad": -1}),
        (ValueError, "out of bounds", np.ones(4), {"dim": 1}),
    ],
)
def test_bad_arguments(target, error, words, window, options):
    x, out = target.put(np.ones(8)), target.put(np.ones((3, 3), complex))
    with pytest.raises(error, match=words):
        target.stft(x, target.put(window), out=out, **{"hop": 2, **options})
    with pytest.raises(error, match=words):
        target.plan_stft(x, target.put(window), **{"hop": 2, **options})
    target.check(out, np.ones((3, 3)))
