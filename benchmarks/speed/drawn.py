"""Cases drawn at random from a seed. Asking for more of them keeps the earlier ones as they were."""

import math

from benchmarks.speed import jobs
from benchmarks.speed.jobs import cosine
from fftgc.cli.bench.cases import Case
from fftgc.cli.shapes import GEOMETRIES, Dice, geometry

Sizes = tuple[int, int]  # about the fewest and the most elements
KINDS = (*GEOMETRIES, "real")  # the first are complex, and the last takes any of their geometries
_SMALL = 1 << 14  # the geometry "small" stays under this many elements


def transforms(seed: int, count: int, sizes: Sizes) -> list[Case]:
    """Plain transforms of each kind in turn. A kind's cases are alternately forward and inverse."""
    cases: list[Case] = []
    for index in range(count):
        turn, place = divmod(index, len(KINDS))
        dice = Dice(f"{seed} plain {index}")
        while (drawn := _transform(dice, KINDS[place], (turn + place) % 2 == 1, sizes)) in cases:
            pass  # a run would time it only once
        cases.append(drawn)
    return cases


def _transform(dice: Dice, kind: str, inverse: bool, sizes: Sizes) -> Case:
    double = dice.random() < 0.25
    while True:
        shape, dims = geometry(dice, kind, (sizes[0], sizes[1] // 2 if double else sizes[1]))
        # An axis of one point would only make the same problem look like one of higher rank.
        if 1 not in shape and not _SMALL <= math.prod(shape) < sizes[0] // 2:
            break
    if kind == "real" and dice.random() < 0.2:
        dims = tuple(dice.sample(dims, len(dims)))
    dtype = (("complex64", "complex128"), ("float32", "float64"))[kind == "real"][double]
    return Case("inverse" if inverse else "forward", shape, dims, dtype, contest="plain", kind=kind)


def whole_jobs(seed: int, count: int, sizes: Sizes) -> list[Case]:
    """One job of each kind for every 20 of ``count``, in the upper part of ``sizes``."""
    cases = []
    for turn in range(math.ceil(count / 20)):
        for kind, job in jobs.KINDS.items():
            dice = Dice(f"{seed} {kind} {turn}")
            draft = job.draw(dice, dice.between(sizes[1] // 4, sizes[1]), turn)
            cases.append(draft._replace(contest="jobs", kind=kind))
    return cases


def cosines(seed: int, count: int, sizes: Sizes) -> list[Case]:
    """A DCT of type 2 and one of type 3 in each rank, for every 40 of ``count``."""
    cases = []
    for turn in range(2 * math.ceil(count / 40)):
        for kind, rank in cosine.RANKS.items():
            dice = Dice(f"{seed} dct {kind} {turn}")
            draft = cosine.draw(dice, dice.between(sizes[1] // 4, sizes[1]), rank, type=2 + turn % 2)
            cases.append(draft._replace(contest="cosines", kind=kind))
    return cases
