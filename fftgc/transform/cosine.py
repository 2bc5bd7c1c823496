"""The cosine and sine transforms, each as one Fourier transform between two sets of maps.

The definitions are SciPy's. With ``v`` the even samples of ``x`` and then the odd ones backwards, sample
``m`` of ``v`` has the angle ``pi k (4m + 1) / 2n`` in the type 2 transform wherever it came from, because the
cosine is even and periodic. So with ``V`` the Fourier transform of ``v``::

    type 2:  y[k] = Re z[k]  and  y[n - k] = -Im z[k],  where z[k] = 2 exp(-i pi k / 2n) V[k]

Type 3 is the same read backwards. Type 4 has ``k + 1/2`` for ``k``, which turns the sign of the odd samples
and takes a complex transform; for even ``n`` the two halves of ``v`` fit into one of half the length. Type 1
is the Fourier transform of the even extension, or for the sine of the odd one. The other sine transforms are
the cosine transforms with every second sign turned on one side, and the order reversed on the other.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from fftgc.transform.fourier import Fourier, RealFourier, Separable
from fftgc.transform.maps import Convert, Run, Table, Times, gather
from fftgc.transform.step import Signal, Step, require
from fftgc.transform.views import Into, Parts, Through

_TRANSPOSED = {1: 1, 2: 3, 3: 2, 4: 4}


class Cosine(Separable):
    """SciPy's unnormalised DCT, or with ``sine`` its DST.

    A first or last sample with no mirror image keeps the matrix from being orthogonal. With ``E`` the
    diagonal matrix that has the root of 2 for those samples, the step is ``E**skew O E**-skew`` for a
    multiple ``O`` of an orthogonal matrix. So ``skew`` is 1 by SciPy's default, 0 with ``orthogonalize``, and
    the adjoint negates it.
    """

    type: int
    sine: bool = False
    skew: int = 1

    def output(self, x: Signal) -> Signal:
        require(
            self.type in _TRANSPOSED and abs(self.skew) <= 1, f"type must be 1, 2, 3 or 4; got {self.type}"
        )
        x.points(self.dims)
        require(
            self.gain(x), f"a DCT of type 1 needs at least 2 points along each dimension; got shape {x.shape}"
        )
        return x

    def gain(self, x: Signal) -> float:
        extra = 0 if self.type > 1 else 1 if self.sine else -1
        return math.prod([2 * (x.shape[axis] + extra) for axis in self.dims])

    def adjoint(self, x: Signal) -> Step:
        return self.but(type=_TRANSPOSED[self.type], skew=-self.skew)

    def inverse(self, x: Signal) -> Step:
        return self.but(type=_TRANSPOSED[self.type])

    def label(self, normalised: bool) -> str:
        return f"{'dst' if self.sine else 'dct'}{self.type}"

    @property
    def edge(self) -> float:
        """Multiplies an input without a mirror image, and divides such an output."""
        return float(2.0 ** ((1 - self.skew) / 2))

    def expand(self, x: Signal) -> Sequence[Step]:
        if x.is_complex:
            return Through(Parts(x)), self, Into(Parts(x))
        return [step for axis in self.dims for step in _Line(x, axis, self.edge).steps(self.type, self.sine)]


@dataclasses.dataclass(frozen=True)
class Twiddles(Table):
    """``gain * exp(i pi (first + step k) / denominator)``"""

    gain: float
    first: int
    step: int
    denominator: int

    def values(self) -> np.ndarray:
        angles = np.arange(self.length) * float(self.step) + self.first
        return (self.gain * np.exp(1j * (np.pi / self.denominator) * angles)).astype(self.dtype)


class _Line:
    """The steps along one axis. ``edge`` is that of ``Cosine``."""

    def __init__(self, x: Signal, axis: int, edge: float) -> None:
        self.x, self.axis, self.edge = x, axis, edge
        n = self.n = x.shape[axis]
        self.all, self.evens, self.odds = range(n), range(0, n, 2), range(1, n, 2)
        self.to_complex, self.to_real = Convert(True, x.double), Convert(False, x.double)

    def steps(self, type: int, sine: bool) -> list[Step]:
        if type == 1:
            return self._sine1() if sine else self._cosine1()
        cosine = {2: self._cosine2, 3: self._cosine3, 4: self._cosine4}[type]()
        if not sine:
            return cosine
        alternate = self._gather(self.n, Run(self.evens, self.evens), Run(self.odds, self.odds, -1.0))
        reverse = self._gather(self.n, Run(self.all, self.all[::-1]))
        return [alternate, *cosine, reverse] if type == 2 else [reverse, *cosine, alternate]

    def _gather(self, length: int, *runs: Run) -> Step:
        return gather(self.axis, length, *runs)

    def _twiddles(self, length: int, gain: float, first: int, step: int, denominator: int) -> Step:
        table = Twiddles(length, self.x.as_complex().dtype, gain, first, step, denominator)
        return Times(self.x.along(self.axis, length), table)

    def _kept(self, count: int, ends: Sequence[int], gain: float) -> list[Run]:
        """The first ``count`` elements stay, with ``gain`` on ``ends``: the first, or that and the last."""
        if gain == 1:
            return [Run(range(count), range(count))]
        middle = range(1, count + 1 - len(ends))
        return [Run(middle, middle), *(Run(range(i, i + 1), range(i, i + 1), gain) for i in ends)]

    def _riffled(self, odd_gain: float = 1.0) -> list[Run]:
        """From ``x`` to ``v``."""
        half = len(self.evens)
        return [Run(self.evens, self.all[:half]), Run(self.odds, self.all[half:][::-1], odd_gain)]

    def _cosine1(self) -> list[Step]:
        n, ends = self.n, (0, self.n - 1)
        return [
            self._gather(
                2 * n - 2, *self._kept(n, ends, self.edge), Run(range(1, n - 1), range(2 * n - 3, n - 1, -1))
            ),
            RealFourier((self.axis,), 2 * n - 2),
            self.to_real,
            self._gather(n, *self._kept(n, ends, 1 / self.edge)),
        ]

    def _sine1(self) -> list[Step]:
        n, shifted = self.n, range(1, self.n + 1)
        return [
            self._gather(2 * n + 2, Run(self.all, shifted), Run(self.all, range(2 * n + 1, n + 1, -1), -1.0)),
            RealFourier((self.axis,), 2 * n + 2),
            self._gather(n, Run(shifted, self.all, 1j)),
            self.to_real,
        ]

    def _cosine2(self) -> list[Step]:
        n, bins = self.n, self.n // 2 + 1
        mirrored = Run(range(1, n - bins + 1), range(n - 1, bins - 1, -1), 1j)
        return [
            self._gather(n, *self._riffled()),
            RealFourier((self.axis,), n),
            self._twiddles(bins, 2, 0, -1, 2 * n),
            self._gather(n, *self._kept(bins, (0,), 1 / self.edge), mirrored),
            self.to_real,
        ]

    def _cosine3(self) -> list[Step]:
        n, bins = self.n, self.n // 2 + 1
        mirrored = Run(range(n - 1, n - bins, -1), range(1, bins), -1j)
        return [
            self.to_complex,
            self._gather(bins, *self._kept(bins, (0,), self.edge), mirrored),
            self._twiddles(bins, 1, 0, 1, 2 * n),
            RealFourier((self.axis,), n, backward=True),
            self._gather(n, *(Run(run.target, run.source) for run in self._riffled())),
        ]

    def _cosine4(self) -> list[Step]:
        n, half = self.n, range(self.n // 2)
        if n % 2:
            before = [self._gather(n, *self._riffled(-1.0)), self._twiddles(n, 1, 0, -1, n)]
            after = [self._twiddles(n, 2, -1, -2, 4 * n)]
        else:
            before = [
                self._gather(len(half), Run(self.evens, half), Run(self.odds[::-1], half, 1j)),
                self._twiddles(len(half), 1, -1, -4, 4 * n),
            ]
            after = [
                self._twiddles(len(half), 2, 0, -1, n),
                self._gather(n, Run(half, self.evens), Run(half, self.odds[::-1], 1j)),
            ]
        return [self.to_complex, *before, Fourier((self.axis,)), *after, self.to_real]
