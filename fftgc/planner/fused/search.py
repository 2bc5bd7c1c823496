"""Divides one transform or filter into the passes that are expected to take the least time.

A pass takes up to three axes, in any places, if they fit the chip together. An axis may also be divided
between two passes. Padding and cuts go next to the pass of their own axis, so lines that are all zeros, or
that would be cut off, are neither stored nor transformed.

The search goes from the signal to the spectrum. A backward real transform is found in that direction too, and
then read backwards, as is the second half of a filter.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from fftgc.contract import Fusion, Rules
from fftgc.factors import rough_part
from fftgc.layout import Shape
from fftgc.planner.fused.chirp import Chirp, ChirpResponse
from fftgc.planner.lower import Lines, Unsolvable
from fftgc.planner.problem import Strategy
from fftgc.transform.fourier import Fourier, RealFourier
from fftgc.transform.legs import Leg, Legs
from fftgc.transform.maps import Gather, Source, Times
from fftgc.transform.moving import Phases, Resize
from fftgc.transform.step import Signal, Step
from fftgc.transform.striping import pitch_of

_MOST_LEGS = 3
_MOST_TRIED = 6  # of the ways to go on from one point. Finding a pass's true cost takes milliseconds.
_FEWEST_LINES = 16  # with fewer, a table as long as a line is too much to read
_SMALL_PRIME = 43  # a length with no larger factor is never faster as a chirp
_Way = tuple[Signal, bool, bool]  # what a pass starts from, whether it leads back, and whether it turns


class Planner(Protocol):
    rules: Rules
    strategy: Strategy

    def takes(self, length: int, x: Signal, rank: int) -> bool: ...

    def is_sparing(self, rank: int) -> bool: ...

    def rows(self, source: Source) -> int | None:
        """That an operand is striped into: 0 if it is not striped, and None if that is yet to be chosen."""

    def trips(self, lines: Lines, x: Signal, order: Shape, **options: Any) -> float: ...


class Task(NamedTuple):
    """``before``, then ``transform``, then for a filter ``middle`` and the inverse, and last ``after``."""

    start: Signal
    order: Shape
    before: tuple[Gather, ...]
    transform: Fourier | RealFourier
    x: Signal  # that the transform takes
    middle: tuple[Step, ...] | None
    after: tuple[Gather, ...]


class Found(NamedTuple):
    cost: float
    steps: list[Step]


NOTHING, IMPOSSIBLE = Found(0.0, []), Found(math.inf, [])


def _joined(*parts: Found) -> Found:
    return Found(sum(part.cost for part in parts), [step for part in parts for step in part.steps])


def _through(x: Signal, steps: Iterable[Step]) -> Signal:
    for step in steps:
        x = step.output(x)
    return x


def _along(gathers: tuple[Gather, ...], axes: Iterable[int]) -> list[Step]:
    axes = set(axes)
    return [step for step in gathers if step.axis in axes]


def _following(legs: tuple[Leg, ...], done: frozenset[int]) -> tuple[frozenset[int], Leg | None]:
    """The axes that are done after these legs, and the leg that is then half way."""
    return done | {leg.axis for leg in legs if leg.rest == 1}, None if legs[-1].rest == 1 else legs[-1]


@functools.lru_cache(256)
def _divisors(n: int) -> list[int]:
    """The nearest to each power of two and to each one and a half times that, but for 1 and ``n``."""
    low = [d for d in range(2, math.isqrt(n) + 1) if n % d == 0]
    every = low + [n // d for d in low]
    targets = [2 ** (k / 2) for k in range(2, 2 * n.bit_length())] if every else []
    return sorted({min(every, key=lambda d: abs(math.log(d / target))) for target in targets})


class Search:
    def __init__(self, planner: Planner, task: Task) -> None:
        self.planner, self.task = planner, task
        fuser, transform, x = planner.rules.fuser, task.transform, task.x
        assert fuser is not None
        self.fuser = fuser
        self.halved = transform.dims[-1] if isinstance(transform, RealFourier) else None
        self.is_filter = task.middle is not None
        self.is_reversed = self.halved is not None and transform.backward
        self.signal = transform.output(x) if self.is_reversed else x
        self.legs = {
            axis: Leg(axis, "r2c", n // 2) if axis == self.halved else Leg(axis, "c2c", n, transform.backward)
            for axis in reversed(task.order)
            if axis in transform.dims and (n := self.signal.shape[axis]) > 1
        }
        if self.is_reversed:
            self.legs = {axis: leg._replace(backward=False) for axis, leg in self.legs.items()}
        self.easy = {axis for axis, leg in self.legs.items() if planner.takes(leg.length, x, len(self.legs))}
        self.end = _through(x if self.is_filter else transform.output(x), task.after)
        self._best: dict[tuple[frozenset[int], Leg | None], Found] = {}
        self._guesses: dict[tuple[frozenset[int], Leg | None], tuple[float, bool]] = {}
        self._state, self._pass = functools.cache(self._find_state), functools.cache(self._find_pass)
        self._shrinks = 0.5 if task.before or task.after else 1.0  # a pass may write less than it reads
        self.rows = self._rows()

    def _rows(self) -> int | None:
        """As ``Planner.rows``, for the response of a filter along one axis."""
        match self.task.middle, list(self.legs):
            case [Times(factors=ChirpResponse())], [_]:
                return None
            case [Times(shape, Source() as source)], [axis] if axis == len(shape) - 1 and shape[axis] > 1:
                rows = self.planner.rows(source)
                return rows if not rows or self.legs[axis].length % rows == 0 else 0
        return 0

    def _middle(self, leg: Leg, x: Signal) -> tuple[Step, ...] | None:
        """Of the pass that turns round in this leg."""
        if not leg.pitch:
            return self.task.middle
        (times,) = self.task.middle or ()
        assert isinstance(times, Times)
        if isinstance(times.factors, ChirpResponse):
            times = times.but(factors=dataclasses.replace(times.factors, rows=leg.done))
        shape = Signal(times.shape, x.dtype).resized(leg.axis, leg.done * leg.pitch).shape
        return (times.but(shape=shape, is_striped=True),)

    def best(self) -> Found:
        task = self.task
        trivial = [axis for axis in task.transform.dims if axis not in self.legs]
        if not self.legs or _along(task.before + task.after, trivial):
            # Gathers along an axis of length 1 have no pass to go with, so all gathers stay outside.
            inner = task._replace(start=task.x, before=(), after=())
            found = Search(self.planner, inner).best() if self.legs else Found(0.0, [*(task.middle or ())])
            return Found(found.cost, [*task.before, *found.steps, *task.after])
        found = self._from(frozenset(), None)
        if self.is_filter and found.cost == math.inf:  # no pass can turn round
            there = task._replace(middle=None, after=())
            spectrum, inverse = task.transform.output(task.x), task.transform.inverse(task.x)
            assert isinstance(inverse, Fourier | RealFourier)
            back = Task(spectrum, task.order, (), inverse, spectrum, None, task.after)
            first, second = (Search(self.planner, each).best() for each in (there, back))
            return _joined(first, Found(0.0, [*(task.middle or ())]), second)
        if found.cost == math.inf:
            raise Unsolvable
        return found

    def _find_state(self, done: frozenset[int], begun: Leg | None, returning: bool) -> Signal:
        """The data between two passes, on the way to the spectrum or on the way back from it.

        The axes ``done`` are in the spectrum, and the axis of the leg ``begun`` is half way.
        """
        task, x = self.task, self.end if returning else self.task.start
        spectrum = task.start if self.is_reversed else self.end
        for axis in done:
            leg = self.legs[axis]
            n = leg.points + (leg.op == "r2c") if self.is_filter else spectrum.shape[axis]
            x = x.resized(axis, n).as_complex()
        if begun is not None:
            x = x.resized(begun.axis, begun.signal_length)
            x = x if returning else begun.output(x)
        return x

    def _from(self, done: frozenset[int], begun: Leg | None) -> Found:
        """The best way to finish, of the few that look best by the quick guesses."""
        if len(done) == len(self.legs):
            return NOTHING
        if (done, begun) not in self._best:
            best, tried = IMPOSSIBLE, 0
            margin = 1.25 if self.rows is None else 1  # the guesses are too high for long rows that turn
            for guess, legs in self._ranked(done, begun):
                if best is not IMPOSSIBLE and (tried >= _MOST_TRIED or guess > margin * best.cost):
                    break
                parts = [self._pass(legs, *each) for each in self._ways(legs, done, begun)]
                if sum(part.cost for part in parts) < best.cost:
                    rest = self._from(*_following(legs, done))
                    ordered = [rest, *parts] if self.is_reversed else [parts[0], rest, *parts[1:]]
                    best, tried = min(best, _joined(*ordered), key=lambda found: found.cost), tried + 1
            self._best[done, begun] = best
        return self._best[done, begun]

    def _ranked(self, done: frozenset[int], begun: Leg | None) -> Iterator[tuple[float, tuple[Leg, ...]]]:
        """The legs that could come next, each with the guessed cost of finishing so, from the lowest."""
        low, high = 0.0, 1.25 * self._guess(done, begun, math.inf)
        for bound in (high, math.inf) if high < math.inf else ():  # the others are seldom needed
            options = [
                (self._guess_with(legs, done, begun, bound), legs) for legs in self._groups(done, begun)
            ]
            yield from sorted([each for each in options if low <= each[0] < bound], key=lambda each: each[0])
            low = high

    def _guess(self, done: frozenset[int], begun: Leg | None, bound: float) -> float:
        """The cost of finishing. It may be given as infinite if it reaches the bound."""
        if len(done) == len(self.legs):
            return 0.0
        least, is_exact = self._guesses.get((done, begun), (0.0, False))
        if not is_exact and least < bound:
            least = bound
            for legs in self._groups(done, begun):
                least = min(least, self._guess_with(legs, done, begun, least))
            self._guesses[done, begun] = least, (is_exact := least < bound)
        return least if is_exact else math.inf

    def _guess_with(
        self, legs: tuple[Leg, ...], done: frozenset[int], begun: Leg | None, bound: float
    ) -> float:
        following = _following(legs, done)
        if len(following[0]) < len(self.legs) and bound <= self._least(done, begun) + self._least(*following):
            return math.inf
        cost, turns = 0.0, self.is_filter and len(following[0]) == len(self.legs)
        if legs[0].axis not in self.easy:
            cost = sum(self._pass(legs, *each).cost for each in self._ways(legs, done, begun))
        elif trips := self.fuser.guess(
            legs, self._state(done, begun, self.is_reversed), self.task.order, turns
        ):
            for back in (False, True) if self.is_filter else (self.is_reversed,):
                moved = self._state(done, begun, back).nbytes + self._state(*following, back).nbytes * (
                    not turns
                )
                cost += trips * moved / 2 + self.planner.rules.launch_bytes / (1 + turns)
        else:
            return math.inf
        return cost + self._guess(*following, bound - cost) if cost < bound else math.inf

    def _least(self, done: frozenset[int], begun: Leg | None) -> float:
        """About the lowest cost that the next pass can have."""
        return (
            self._state(done, begun, self.is_reversed).nbytes * self._shrinks
            + self.planner.rules.launch_bytes
        )

    def _groups(self, done: frozenset[int], begun: Leg | None) -> Iterator[tuple[Leg, ...]]:
        """What the next pass could take, with whole axes first: they give a bound that spares most others."""
        waiting = [leg for axis, leg in self.legs.items() if axis not in done]
        most = 1 if self.planner.strategy.split else _MOST_LEGS
        needed: tuple[Leg, ...] = ()
        if self.rows and begun is None:
            (leg,) = waiting
            if leg.axis in self.easy and self.rows < leg.length:
                yield (leg._replace(length=self.rows, rest=leg.length // self.rows),)
            return
        if begun is not None:
            pitch = 0 if self.rows == 0 else pitch_of(begun.points + (begun.op == "r2c"), begun.length)
            needed = (begun._replace(length=begun.rest, done=begun.length, rest=1, pitch=pitch),)
            most = most if begun.op == "c2c" else 1
        elif self.halved is not None and self.halved not in done:
            needed = (self.legs[self.halved],)
        free = [leg for leg in waiting if leg.axis in self.easy and leg.axis not in [n.axis for n in needed]]
        for count in reversed(range(most + 1 - len(needed))):
            yield from filter(None, (needed + each for each in itertools.combinations(free, count)))
        if not needed:
            yield from ((leg,) for leg in waiting if leg.axis not in self.easy)
        if begun is not None:
            return
        # A reversed leg has the opposite flag, and there too the first pass is the one that transposes.
        transposed = not (self.is_filter or self.is_reversed)
        for leg in [*needed, *free]:
            others = [each for each in free if each is not leg] if leg.op == "c2c" else []
            with_it = needed if leg.op == "c2c" else ()
            for count in range(most - len(with_it)):
                for group, factor in itertools.product(
                    itertools.combinations(others, count), _divisors(leg.length)
                ):
                    yield (
                        *with_it,
                        *group,
                        leg._replace(length=factor, rest=leg.length // factor, transposed=transposed),
                    )

    def _ways(self, legs: tuple[Leg, ...], done: frozenset[int], begun: Leg | None) -> list[_Way]:
        """The passes that take these legs: in a filter, one there and one back, unless it turns here."""
        following = _following(legs, done)
        turns = self.is_filter and len(following[0]) == len(self.legs)
        backs = (False, True) if self.is_filter and not turns else (self.is_reversed,)
        return [(self._state(*(following if back else (done, begun)), back), back, turns) for back in backs]

    def _find_pass(self, legs: tuple[Leg, ...], start: Signal, back: bool, turns: bool) -> Found:
        """With the gathers that go with it."""
        task = self.task
        if back:
            legs = tuple([leg.undone() for leg in reversed(legs)])
        first, last = [leg.axis for leg in legs if leg.done == 1], [leg.axis for leg in legs if leg.rest == 1]
        before = [] if back and self.is_filter else _along(task.before, first)
        after = _along(task.after, first if turns else last if back or not self.is_filter else [])
        for leg in legs:
            if phases := self._phases(leg):
                before += [phases] * (leg.done == 1)
                after = [step for step in after if step not in _along(task.after, [leg.axis])]
        (leg, *others), options = legs, [IMPOSSIBLE]
        if leg.axis in self.easy:
            options.append(self._by_legs(legs, start, before, after, turns))
        elif not turns:
            options.append(self._by_vendor(leg, start, before, after))
        is_rough = leg.axis not in self.easy or rough_part(leg.length, _SMALL_PRIME) > 1
        if is_rough and leg.op == "c2c" and leg.is_whole and not (others or turns):
            options += self._by_chirp(leg, start, before, after)
        return min(options, key=lambda found: found.cost)

    def _by_legs(
        self, legs: tuple[Leg, ...], start: Signal, before: list[Step], after: list[Step], turns: bool
    ) -> Found:
        task, x = self.task, _through(start, before)
        core = Legs(legs, self._middle(legs[0], x) if turns else None)
        written = _through(x, [core, *after]).nbytes
        cost = self.fuser.cost(
            Fusion(x, legs, () if turns else None, core.bins_taken(after)), task.order, start.nbytes, written
        )
        if cost is None:
            return IMPOSSIBLE
        return Found(cost + self.planner.rules.launch_bytes, [*before, core, *after])

    def _phases(self, leg: Leg) -> Times | None:
        """They replace a shift after a divided leg, if that would keep its second pass out of place."""
        task, n = self.task, leg.points
        gathers = [step for step in task.after if step.axis == leg.axis]
        if (
            leg.is_whole
            or self.is_filter
            or self.halved is not None
            or len(gathers) != 1
            or self.end != task.x
        ):
            return None
        by, first = gathers[0].shift(n), n // leg.rest if leg.done == 1 else leg.done
        if by % first == 0 or _FEWEST_LINES * n > math.prod(task.x.shape):
            return None
        dtype = task.x.as_complex(2 * by != n).dtype
        return Times(task.x.along(leg.axis, n), Phases(n, dtype, -by if leg.backward else by))

    def _by_vendor(self, leg: Leg, start: Signal, before: list[Step], after: list[Step]) -> Found:
        if self.planner.strategy.solver is not None:
            return IMPOSSIBLE
        lines, x = Lines("c2c", (leg.axis,), leg.backward), _through(start, before)
        trips = (
            self.planner.trips(lines, x, self.task.order, scaled=len(self.legs) == 1)
            + bool(before)
            + bool(after)
        )
        return Found(trips * x.nbytes + self.planner.rules.launch_bytes, [*before, lines, *after])

    def _by_chirp(self, leg: Leg, start: Signal, before: list[Step], after: list[Step]) -> Iterator[Found]:
        """Only the samples that padding has not put there count, and only the bins that are kept."""
        axis, n, x = leg.axis, leg.length, _through(start, before)
        samples = bins = n
        if before and isinstance(last := before[-1], Gather) and last.runs:
            samples = 1 + max(max(run.target[0], run.target[-1]) for run in last.runs)
            before = [*before[:-1], last.but(length=samples)]
        if after and isinstance(first := after[0], Gather) and first.runs:
            bins = 1 + first.last_read()
        chirp, short = Chirp(n, x.dtype, leg.backward), x.resized(axis, samples)
        for length in self.fuser.padded(max(2, samples + bins - 1), self.planner.is_sparing(len(self.legs))):
            padded = x.resized(axis, length)
            response = Times(
                x.along(axis, length), ChirpResponse(length, x.dtype, leg.backward, n, samples, bins)
            )
            # The passes are chosen for the padded length alone, so that many lengths share their kernels.
            task = Task(padded, self.task.order, (), Fourier((axis,)), padded, (response,), ())
            found = Search(self.planner, task)._from(frozenset(), None)
            steps = [
                *before,
                Times(x.along(axis, samples), chirp),
                *Resize(axis, length).expand(short),
                *found.steps,
                *Resize(axis, bins).expand(padded),
                Times(x.along(axis, bins), chirp),
                *after,
            ]
            yield Found(found.cost, steps)
