"""The tables of Bluestein's method."""

import numpy as np
import pytest

from fftgc.planner.fused import chirp
from fftgc.planner.fused.chirp import Chirp, ChirpResponse

DOUBLE, EPS = np.dtype(complex), np.finfo(float).eps
N, PADDED = 300_007, 5 << 17


def exact_chirp(n, backward):
    j = np.arange(n)
    return np.exp(
        (1j if backward else -1j) * 4 * np.arctan(np.longdouble(1)) / n * ((j * j + n) % (2 * n) - n)
    )


def error(got, wanted):
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("n", [1, 2, 67, 1019, 2038, N])
def test_a_chirp_is_as_accurate_as_its_dtype(n, backward):
    wanted = exact_chirp(n, backward)
    assert error(Chirp(n, DOUBLE, backward).values(), wanted) < EPS / 2 + 4 * np.finfo(np.longdouble).eps
    single = Chirp(n, np.dtype("F"), backward).values()
    assert single.dtype == "F" and error(single, wanted) < np.finfo("f").eps / 2


@pytest.mark.parametrize(
    ("length", "n", "samples", "bins", "rows"),
    [
        (2, 67, 1, 1, 1),
        (2048, 1019, 1019, 1019, 1),
        (1600, 1019, 510, 1019, 40),
        (PADDED, N, N, N, 1),
        (PADDED, N, N, N // 2, 640),
        (PADDED, N, 1, N, 2),
        (PADDED, N, N, 5, PADDED // 4),
    ],
)
def test_a_response_is_the_striped_spectrum_of_the_chirp(length, n, samples, bins, rows):
    taps, lags = np.zeros(length, np.clongdouble), np.arange(1 - samples, bins)
    taps[lags] = exact_chirp(n, True)[abs(lags)]
    wanted = np.fft.fft(taps, norm="forward").reshape(-1, rows).T.ravel()
    for dtype, most in (DOUBLE, 3 * EPS), (np.dtype("F"), np.finfo("f").eps / 2):
        got = ChirpResponse(length, dtype, False, n, samples, bins, rows).values()
        assert got.dtype == dtype and got.flags.c_contiguous and error(got, wanted) < most


def test_the_values_do_not_depend_on_the_threads(monkeypatch):
    def values(threads):
        monkeypatch.setattr(chirp, "default_threads", lambda: threads)
        tables = Chirp(3 * N, DOUBLE, False), ChirpResponse(2 * PADDED, DOUBLE, True, 2 * N, 2 * N, N, 1024)
        return [table.values().tobytes() for table in tables]

    assert values(1) == values(2) == values(5)
