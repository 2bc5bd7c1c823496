"""Seeded random problems, of the kinds that users bring.

``workload(seed)`` is one problem, and ``workloads(seed)`` goes on from it through every kind in turn. A seed
gives the same problems on every machine.
"""

import random
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from fftgc.cli import links
from fftgc.cli.links import Data, Link
from fftgc.cli.shapes import GEOMETRIES, Dice, Storage, geometry, storage

# The fewest and the most elements, except in small arrays. A GPU's tuned routes start at 2^20, and cuFFT
# changes its own algorithms at a few million.
SIZES = (1 << 12, 1 << 23)

# A kind that is named after a geometry is a bare complex transform. The others take any of the geometries.
BARE_KINDS = (*GEOMETRIES, "real", "filter", "real filter")
_ONE_LINK: dict[str, links.Draw] = {
    "options": links.fourier,
    "cosine": links.cosine,
    "multiply": links.multiply,
    "convolve": links.convolve,
    "short-time": links.short_time,
    "narrow input": links.any_link,
    "power": links.any_link,
}
KINDS = (*BARE_KINDS, *_ONE_LINK, "composition", "padded in place")
_NARROW = (
    "bool",
    "uint8",
    "int16",
    "int16",
    "int32",
    "float16",
    "float16",
    "float32",
    "float64",
    "complex64",
)


class Workload(NamedTuple):
    """A plan, and the way that it is called."""

    seed: int
    kind: str
    links: tuple[Link, ...]  # the first is applied first
    stored: str  # the dtype of the input, which may be narrower than the plan's
    storage: Storage  # of the input
    # "x" works in place, and "padded" in FFTW's layout for real transforms. With None the call allocates.
    out: Storage | Literal["x", "padded"] | None = None
    call: Literal["plan", "one-shot", "measured plan"] = "plan"
    threads: int | None = None
    power: bool = False  # the plan's ``power`` is checked too

    @property
    def input(self) -> Data:
        return self.links[0].takes

    @property
    def output(self) -> Data:
        return self.links[-1].gives

    @property
    def double(self) -> bool:
        return self.input.double

    def __str__(self) -> str:
        words = [" @ ".join(map(str, reversed(self.links))), self.call, f"{self.stored} in {self.storage}"]
        if self.out:
            words.append(f"out in {self.out}" if isinstance(self.out, Storage) else f"out is {self.out}")
        if self.threads:
            words.append(f"threads {self.threads}")
        return "; ".join(words)


def _chain(dice: Dice, kind: str, sizes: tuple[int, int]) -> list[Link]:
    shape, dims = geometry(dice, kind, sizes)
    real = "real" in kind or kind == "padded in place" or (kind not in BARE_KINDS and dice.random() < 0.5)
    x = Data(shape, "float64" if dice.random() < 0.4 else "float32").as_complex(not real)
    if real and dice.random() < 0.2:
        dims = tuple(dice.sample(dims, len(dims)))
    if kind == "padded in place":
        dims = (*[axis for axis in dims if axis != len(shape) - 1], len(shape) - 1)
    elif kind not in BARE_KINDS and dice.random() < 0.15:  # an axis for broadcasting to stretch
        axis = dice.randint(0, len(shape))
        x = Data((*shape[:axis], 1, *shape[axis:]), x.dtype)
        dims = tuple(each + (each >= axis) for each in dims)
    if kind == "composition" or (kind in ("narrow input", "power") and dice.random() < 0.5):
        return links.composition(dice, x, dims)
    if kind in _ONE_LINK:
        return [_ONE_LINK[kind](dice, x, dims)]
    return [links.filtering(dice, x, dims) if "filter" in kind else links.bare(x, dims, dice.random() < 0.3)]


def workload(seed: int, sizes: tuple[int, int] = SIZES) -> Workload:
    """The problem of this seed. Its size is about within ``sizes``, and more often near the top."""
    dice, kind = Dice(seed), KINDS[seed % len(KINDS)]
    while links.elements(chain := _chain(dice, kind, sizes)) > max(1.5 * sizes[1], 1 << 14):
        pass
    x, y = chain[0].takes, chain[-1].gives
    work = Workload(seed, kind, tuple(chain), x.dtype, storage(dice, len(x.shape)))
    if kind == "narrow input":
        narrower = [each for each in _NARROW if each != x.dtype and np.can_cast(each, x.dtype)]
        work = work._replace(stored=dice.choice(narrower))
    is_function = (
        len(chain) == 1 and chain[0].function not in ("filter", "multiply") and work.stored == x.dtype
    )
    (call,) = dice.choices(["plan", "one-shot", "measured plan"], [82, 15 * is_function, 3])
    work = work._replace(call=call, threads=dice.choice([None, None, 1, 2]), power=kind == "power")  # type: ignore[arg-type]
    if kind == "padded in place":
        return work._replace(storage=Storage.dense(len(x.shape)), out="padded")
    if x == y and work.stored == x.dtype and not work.power and dice.random() < 0.35:
        return work._replace(out="x")
    return work._replace(out=None if dice.random() < 0.5 else storage(dice, len(y.shape)))


def workloads(seed: int, sizes: tuple[int, int] = SIZES) -> Iterator[Workload]:
    """Endless problems, starting with that of ``seed``. Each one's own seed starts the rest."""
    while True:
        yield workload(seed, sizes)
        # Scrambled, so that nearby seeds share no problems, but with the remainder of the next kind.
        seed = random.Random(f"after {seed}").getrandbits(40) * len(KINDS) + (seed + 1) % len(KINDS)
