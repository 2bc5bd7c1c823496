"""A few problems that between them need every kind of fused kernel, whichever geometries are the cheapest."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
from specimens import Example, convolved

from fftgc.contract import WORK, Factor, Framing
from fftgc.layout import Layout
from fftgc.planner.fused.chirp import ChirpResponse
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import schedule
from fftgc.transform import convolution, recipes
from fftgc.transform.maps import Gather, SharedTable, Square, Table
from fftgc.transform.recipes import Variant
from fftgc.transform.step import Signal
from fftgc.transform.striping import striped
from fftgc_cufft.fused import cost, geometry, rader
from fftgc_cufft.fused.fuser import KernelFuser
from fftgc_cufft.fused.task import result_of
from fftgc_cufft.rules import cufft_rules
from support import double, filtered, random, require

FUSED = Strategy(KernelFuser.name)
CLUSTERS = {"cluster on the first digit", "cluster on the last digit"}
KINDS = {
    *(f"{op} on {lines}" for op in ("c2c", "r2c", "c2r") for lines in ("rows", "columns")),
    *("planes", "cubes", "divided line", "divided real line", "filter", "rfilter", "chirp"),
    *("padding", "cropping", "shift", "framing", "twiddles", "power"),
    *("half", "single", "double", "copy in", "copy out"),
    *("blocks of planes", "padded rows", "few bins", "Rader", "folded butterflies"),
    *("striped filter", "striped rfilter", "striped chirp"),
    *CLUSTERS,
}


class _FewestPasses(KernelFuser):
    """So that the kind of a pass does not depend on how the costs are tuned. They only break ties."""

    def cost(self, fusion, order, read, written):
        expected = super().cost(fusion, order, read, written)
        return expected and read + written + expected / 1000

    def pipeline(self, passes, axes):
        return None


@functools.cache
def rules_for(chip):
    return dataclasses.replace(cufft_rules(), fuser=_FewestPasses(chip))


class _Joining(_FewestPasses):
    """Makes a pipeline of whatever can be one."""

    def pipeline(self, passes, axes):
        offer = KernelFuser.pipeline(self, passes, axes)
        return offer and (offer[0] / 1000 - (len(passes) << 30), offer[1])


@functools.cache
def joining(chip):
    """However small the array is."""
    fuser = _Joining(chip)
    fuser.cached_bytes = 0
    return dataclasses.replace(cufft_rules(), fuser=fuser)


def kinds_of(step, shape):
    """Of the kernel that runs a fused pass with that geometry."""
    core, load, store = step.core, step.load, step.store
    signal, legs, middle, bins = step.fusion
    gathers = [each for each in step.maps() if isinstance(each, Gather)]
    arrays = [each.view.buffer for each in step.maps() if isinstance(each, Factor)]
    is_divided = not all(leg.is_whole for leg in legs)
    is_cut = math.prod(store.view.shape) < math.prod(result_of(step.fusion).shape)
    kinds = {
        f"{core.op} on {'rows' if core.inner == 1 else 'columns'}": len(legs) == 1 and not is_divided,
        "planes": len(legs) == 2,
        "cubes": len(legs) == 3,
        "divided line" if core.op in ("c2c", "filter") else "divided real line": is_divided,
        core.op: middle is not None,
        "chirp": any(isinstance(each, ChirpResponse) for each in arrays),
        f"striped {core.op}": legs[0].pitch > 0,
        "striped chirp": any(isinstance(each, ChirpResponse) and each.rows > 1 for each in arrays),
        "padding": any(sum(len(run.target) for run in each.runs) < each.length for each in gathers),
        "cropping": is_cut,
        "shift": any(len(each.runs) > 1 and _only_rotates(each) for each in gathers),
        "framing": any(isinstance(each, Framing) for each in load.maps),
        "twiddles": any(isinstance(each, Table) and not isinstance(each, SharedTable) for each in arrays),
        "blocks of planes": sum(isinstance(each, Framing) for each in store.maps) == 2,
        "padded rows": load.view.buffer == store.view.buffer == WORK
        and len(load.view.shape) > 1
        and load.view.strides[-2] > load.view.shape[-1] * load.view.strides[-1],
        "few bins": bins > 0,
        "Rader": rader.is_needed(max(map(max, shape.radices)), core.itemsize),
        "folded butterflies": shape.folds,
        "power": Square() in store.maps,
        "half": load.view.dtype == np.float16,
        "double" if signal.double else "single": True,
        "copy in": shape.copies_in,
        "copy out": shape.copies_out,
        f"cluster on the {'last' if shape.shares_last else 'first'} digit": shape.cluster > 1,
    }
    return {name for name, holds in kinds.items() if holds} & KINDS


def _only_rotates(step):
    places = {(run.target.start - run.source.start) % step.length for run in step.runs}
    return len(places) == 1 and all(run.source.step == run.target.step == 1 for run in step.runs)


class Sample(NamedTuple):
    example: Example
    wish: dict | None = None  # fields of a geometry. One that has them is preferred to the cheapest.
    stored: str | None = None  # the input's dtype, if it is not the transform's
    rows: int = 0  # that its response is striped into

    def operands(self):
        sources = self.example.transform.sources.items()
        values = [(source, self.example.operands[source.operand], shape) for source, shape in sources]
        arrays = [np.reshape(s.derivation(w) if s.derivation else w, shape) for s, w, shape in values]
        return [striped(each, self.rows) for each in arrays] if self.rows else arrays

    def problem(self):
        operands = tuple(Layout.dense(each.shape, each.dtype) for each in self.operands())
        problem = Problem.dense(self.example.transform, operands=operands)
        return problem._replace(
            src=Layout.dense(problem.src.shape, np.dtype(self.stored or problem.src.dtype))
        )

    def schedule(self, rules):
        found = schedule(self.problem(), rules, FUSED)
        assert all(step.fusion for step in found.passes)
        return found

    def geometry(self, task, chip):
        def suits(shape):
            shape = shape._replace(cluster=shape.cluster > 1)
            return all(getattr(shape, name) == value for name, value in (self.wish or {}).items())

        best = cost.best(task, chip)[1]
        return next(filter(suits, [best, *geometry.candidates(task, chip)]), best)


def signal(shape, dtype):
    return Signal(shape, np.dtype(dtype))


def forward(shape, dtype, dims=(1,), n=None, modes=None):
    """``modes`` is for one complex axis."""
    x = signal(shape, dtype)
    recipe = recipes.fourier(x, dims, Variant(not x.is_complex, False, False), None, n, modes, False)

    def function(x):
        y = (np.fft.fftn if np.iscomplexobj(x) else np.fft.rfftn)(x, n, dims)
        return y.take(np.r_[: (modes[0] + 1) // 2, -(modes[0] // 2) : 0], dims[0]) if modes else y

    return Example(*recipe[:2], function)


def backward(shape, dtype, dims):
    recipe = recipes.fourier(signal(shape, dtype), dims, Variant(False, True, True), None, None, None, False)
    return Example(*recipe[:2], lambda x: np.fft.ifftn(x, axes=dims))


def real_backward(shape, dtype):
    n = 2 * shape[1] - 2
    recipe = recipes.real_backward(signal(shape, dtype), (1,), Variant(True, True, True), n, None)
    return Example(*recipe[:2], lambda y: np.fft.irfft(y, n, 1))


def low_modes(shape, modes):
    recipe = recipes.fourier(
        signal(shape, "f"), (1, 2), Variant(True, False, False), None, None, modes, False
    )
    rows = np.r_[: (modes[0] + 1) // 2, -(modes[0] // 2) : 0]
    return Example(*recipe[:2], lambda x: np.fft.rfft2(x)[:, rows, : modes[1] // 2 + 1])


def centred_power(shape):
    transform, scale, _ = recipes.fourier(
        signal(shape, "F"), (1,), Variant(False, False, False), "ortho", None, None, True
    )

    def function(x):
        return abs(np.fft.fftshift(np.fft.fft(np.fft.ifftshift(x, 1), norm="ortho"), 1)) ** 2

    return Example(transform.followed_by(Square()), scale, function)


def filtering(shape, dtype):
    x = signal(shape, dtype)
    response = random((1, shape[1] if x.is_complex else shape[1] // 2 + 1), x.as_complex().dtype, 1)
    recipe = convolution.filtering(x, (1,), response.shape)
    return Example(*recipe[:2], lambda x: filtered(x, response, (1,)), (response,))


def short_time(shape, length, hop):
    window = np.hanning(length).astype("f")
    recipe = recipes.short_time(signal(shape, "f"), (1,), length, hop, length, length // 2)

    def function(x):
        x = np.pad(x, [(0, 0), (length // 2, length // 2)])
        return np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, ::hop] * double(window))

    return Example(*recipe[:2], function, (window,))


def cosine(shape, dtype, dims=(1,)):
    recipe = recipes.cosine(signal(shape, dtype), dims, False, False, 2, None)
    return Example(*recipe[:2], lambda x: require("scipy.fft").fft.dctn(x, axes=dims))


# Each takes the length of a batch axis.
SAMPLES = {
    "centred power": lambda b: Sample(centred_power((b, 360))),
    "resized columns": lambda b: Sample(forward((b, 96, 21), "D", n=(128,), modes=(40,))),
    "real planes": lambda b: Sample(forward((b, 40, 60), "f", (1, 2))),
    "large planes": lambda b: Sample(
        forward((b, 256, 256), "F", (1, 2)), {"cluster": True, "shares_last": True}
    ),
    "cubes": lambda b: Sample(backward((b, 8, 12, 16), "F", (1, 2, 3))),
    "long line": lambda b: Sample(forward((1, 1 << 18), "F")),
    "long real line": lambda b: Sample(forward((1, 1 << 18), "d")),
    "rows of halves": lambda b: Sample(forward((b, 1000), "f"), stored="e"),
    "short real rows": lambda b: Sample(real_backward((b, 13), "D"), {"copies_in": True, "copies_out": True}),
    "real columns": lambda b: Sample(forward((b, 120, 37), "f")),
    "real columns back": lambda b: Sample(real_backward((b, 65, 10), "F")),
    "long filter": lambda b: Sample(filtering((b, 1 << 14), "D"), {"cluster": True, "shares_last": False}),
    "striped filter": lambda b: Sample(filtering((b, 24 * 256), "F"), rows=24),
    "striped real filter": lambda b: Sample(filtering((b, 20 * 512), "f"), rows=20),
    "striped into odd rows": lambda b: Sample(filtering((b, 15 * 90), "d"), rows=15),
    "long chirp": lambda b: Sample(forward((1, 100_003), "D")),
    "convolution": lambda b: Sample(convolved(signal((b, 512), "f"), (1,), random((1, 512), "f"), "causal")),
    "blocks of planes": lambda b: Sample(
        convolved(signal((b, 150, 210), "f"), (1, 2), random((1, 5, 8), "f"), "same", 16 << 10)
    ),
    "padded rows": lambda b: Sample(
        convolved(signal((b, 700, 300), "d"), (1, 2), random((1, 21, 21), "d"), "same")
    ),
    "few bins": lambda b: Sample(low_modes((b, 24, 40), (6, 10))),
    "chirp": lambda b: Sample(forward((b, 1019), "F")),
    "prime rows": lambda b: Sample(backward((b, 101), "F", (1,))),
    "two large primes": lambda b: Sample(forward((b, 43 * 53, 3), "D")),
    "real planes of primes": lambda b: Sample(forward((b, 67, 4 * 73), "f", (1, 2))),
    "large prime back": lambda b: Sample(real_backward((b, 6 * 107 + 1), "F")),
    "prime filter": lambda b: Sample(filtering((b, 71), "F")),
    "short time": lambda b: Sample(short_time((b, 2000), 256, 64)),
    "cosine": lambda b: Sample(cosine((b, 200), "f")),
}

# For a chip with 8 KiB of shared memory and 1 MiB of cache.
PIPELINES = {
    "planes": lambda b: Sample(backward((b, 48, 60), "F", (1, 2))),
    "real planes": lambda b: Sample(forward((b, 60, 130), "d", (1, 2))),
    "planes of primes": lambda b: Sample(forward((b, 67, 2 * 73), "f", (1, 2))),
    "two batch axes": lambda b: Sample(forward((b, 3, 1 << 12), "F", (2,))),
    "across the rows": lambda b: Sample(forward((b, 1 << 11, 48), "F")),
    "an axis between": lambda b: Sample(forward((40, b, 90), "F", (0, 2))),
    "part of a cube": lambda b: Sample(backward((24, 48, 60), "F", (0, 1, 2))),
    "filter": lambda b: Sample(filtering((b, 1 << 13), "f")),
    "striped filter": lambda b: Sample(filtering((b, 24 * 128), "F"), rows=24),
    "a kernel for each plane": lambda b: Sample(
        convolved(signal((b, 60, 50), "d"), (1, 2), random((b, 5, 5), "d"), "same")
    ),
    "chirp": lambda b: Sample(forward((b, 2039), "F")),
    "complex cosines": lambda b: Sample(cosine((b, 48, 60), "F", (1, 2))),
    "small planes": lambda b: Sample(cosine((b, 30, 40), "f", (1, 2))),
}
