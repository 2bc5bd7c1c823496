"""Writes a pass's load, its store and a filter's response as functions of one element's indices.

Gathers and frames become arithmetic on the indices. A load follows them backwards, from the core to the
array, and a store forwards. An element that a gather leaves out is neither read nor written.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fftgc.contract import Factor, Framing, Map, Side, View
from fftgc.layout import BFLOAT16, Shape
from fftgc.transform.maps import CallScale, Conjugate, Gather, Run, SharedTable, Square, layers
from fftgc_cufft.fused.source import Arguments, block, weighted

_TYPES = {
    np.dtype(name): text
    for name, text in {
        "?": "bool",
        "i1": "signed char",
        "u1": "unsigned char",
        "i2": "short",
        "u2": "unsigned short",
        "i4": "int",
        "u4": "unsigned",
        "i8": "long long",
        "u8": "unsigned long long",
        "f2": "Half",
        "f4": "float",
        "f8": "double",
        "c8": "float",
        "c16": "double",
    }.items()
} | {BFLOAT16: "Brain"}
_LONG_AXIS = 1 << 30  # from this length, the sum of two indices may not fit 32 bits


class _Index(NamedTuple):
    """The two parts of an ``At`` of index.cuh, as expressions."""

    base: str
    offset: str
    given: str = ""  # the argument that it still is, whose bounds are known


class _Path(NamedTuple):
    """An element on its way through the maps."""

    indices: tuple[_Index, ...]
    pair: int | None  # the axis along which it stands for two samples
    present: str = "true"
    operations: tuple[str, ...] = ()  # on its value, for which "{}" stands, in the order of their maps

    def or_zero(self, value: str) -> str:
        return value if self.present == "true" else f"or_zero({self.present}, {value})"


class Maps:
    """``lengths`` are those of the transformed axes, whose usual fractions are built into the source."""

    def __init__(self, arguments: Arguments, maps: tuple[Map, ...], lengths: Shape) -> None:
        self.arguments = arguments
        is_shared = any(isinstance(m, Factor) and isinstance(m.view.buffer, SharedTable) for m in maps)
        self._lengths, self._built_in = lengths, () if is_shared else lengths
        self._is_wide = any(_reach(each) >= _LONG_AXIS for each in maps)
        self._int, self._unsigned = ("Index", "Unsigned") if self._is_wide else ("int", "unsigned")
        self._lines: list[str] = []
        self._terms: dict[View, tuple[str, dict[int, str]]] = {}  # the start and the strides of each
        self._names = itertools.count()

    def _let(self, kind: str, name: str, value: str) -> str:
        if value == "0":
            return value
        name = f"{name}{next(self._names)}"
        self._lines.append(f"const {kind} {name} = {value};")
        return name

    def _number(self, name: str, value: int) -> str:
        """In the source if it is near a multiple of an eighth of a length, like most pads and shifts."""
        is_usual = any(min(8 * value % n, -8 * value % n) <= 16 * (n > 64) or n <= 8 for n in self._built_in)
        if value and not is_usual:
            return self.arguments.number(name, value)
        return f"({value})" if value < 0 else str(value)

    def _function(self, head: str, rank: int, *last: str) -> str:
        lines, self._lines = [*self._lines, *last], []
        return block(f"INLINE {head}{''.join(f', At i{axis}' for axis in range(rank))})", lines)

    def _address(self, view: View, indices: tuple[_Index, ...]) -> str:
        """The thread's own address, and from there the way to one of its points."""
        if view not in self._terms:
            self._terms[view] = (
                self.arguments.array(view),
                {
                    axis: str(stride)
                    if stride == view.dtype.itemsize
                    else self.arguments.number("stride", stride)
                    for axis, stride in enumerate(view.strides)
                    if stride
                },
            )
        start, strides = self._terms[view]
        bases = "".join(f" + Index({indices[axis].base}) * {stride}" for axis, stride in strides.items())
        moving = [axis for axis in strides if indices[axis].offset != "0"]
        offsets = "".join(f" + Index({indices[axis].offset}) * {strides[axis]}" for axis in moving)
        return f"settled({start}{bases}){offsets}"

    def _read(self, view: View, path: _Path, access: str) -> str:
        """A name for the view's element at that index."""
        kind = f"{_TYPES[view.dtype]}, {access}"
        at, size = f"{path.present}, {self._address(view, path.indices)}", view.dtype.itemsize
        strides = [s for axis, s in enumerate(view.strides) if axis != path.pair]
        if view.dtype.kind == "c":
            is_aligned = view.aligned and not any(each % size for each in (view.offset, *strides))
            value = f"read_two<{kind}>({at})" if is_aligned else f"read_apart<{kind}>({at}, {size // 2})"
        elif path.pair is None or not view.strides[path.pair]:
            value = f"read<{kind}>({at})"
        elif (
            view.aligned
            and view.strides[path.pair] == size
            and not any(s % (2 * size) for s in (view.offset, *strides))
        ):
            value = f"as_pair(read_two<{kind}>({at}))"
        else:
            distance = self.arguments.number("stride", view.strides[path.pair])
            value = f"as_pair(read_apart<{kind}>({at}, {distance}))"
        return self._let("auto", "x", value)

    def _is_in(self, i: _Index, here: range, length: int) -> str:
        """The test for an ascending range, along an axis of that ``length``."""
        step = here.step if len(here) > 1 else 1
        start, stop = self._number("start", here.start), self._number("stop", here[-1] + 1)
        distance = f"{i.base} - {start} + {i.offset}"
        if not i.given:
            tests = [f"{self._unsigned}({distance}) < {self._unsigned}({stop} - {start})"]
        else:
            tests = [f"!({_below(i, start)})"] * bool(here.start) + [_below(i, stop)]
            if length in self._lengths and 2 * here[-1] < length:  # so the compiler drops half of the loads
                tests.append(_below(i, str((length + 1) // 2)))
        return " && ".join(tests + [f"({distance}) % {step} == 0"] * (step > 1))

    def _moved(self, i: _Index, here: range, there: range, is_alone: bool) -> _Index:
        """Where one run takes an index. Runs of the same slope leave the same base."""
        if len(here) > 1 and here.step > 1:
            distance = f"{i.base} - {self._number('start', here.start)} + {i.offset}"
            count = f"{self._int}({self._unsigned}({distance}) / {here.step})"
            return _Index(f"{count} * ({there.step}) + {self._number('start', there.start)}", "0")
        slope = there.step if len(there) > 1 else 1
        base, offset = (part if slope == 1 else f"{part} * ({slope})" for part in (i.base, i.offset))
        shift = self._number("shift", there.start - slope * here.start)
        if i.offset == "0":
            return _Index(f"{base} + {shift}", "0")
        return _Index(f"{base} + {shift}", offset) if is_alone else _Index(base, f"{offset} + {shift}")

    def _gathered(self, path: _Path, step: Gather, runs: list[Run], length: int, forwards: bool) -> _Path:
        """Through runs that do not overlap on the side where it now is, which has that ``length``."""
        i, places, ranges = path.indices[step.axis], [], []
        for run in runs:
            here, there = (run.source, run.target) if forwards else (run.target, run.source)
            if here.step < 0:
                here, there = here[::-1], there[::-1]
            ranges.append(here)
            places.append(self._moved(i, here, there, is_alone=len(runs) == 1))
        is_total = sum(map(len, ranges)) == length
        tests = [
            self._let("bool", "in", self._is_in(i, here, length)) for here in ranges[: len(runs) - is_total]
        ]

        def chosen(values: list[str]) -> str:
            choices = zip(tests, values[:-1], strict=False) if len(set(values)) > 1 else ()
            return "".join(f"{test} ? {value} : " for test, value in choices) + values[-1]

        moved = _Index(
            self._let(self._int, "base", chosen([place.base for place in places])),
            self._let(self._int, "offset", chosen([place.offset for place in places])),
        )
        index = (*path.indices[: step.axis], moved, *path.indices[step.axis + 1 :])
        path = path._replace(indices=index)
        if not is_total:
            path = path._replace(
                present=self._let("bool", "present", f"{path.present} && ({' || '.join(tests)})")
            )
        gains = [complex(run.gain) for run in runs]
        if set(gains) == {1}:
            return path
        if not any(gain.imag for gain in gains):
            operation = "{} * " + self._let("Real", "gain", chosen([repr(gain.real) for gain in gains]))
        elif not any(gain.real for gain in gains):
            operation = "times_minus_i({}) * " + self._let(
                "Real", "gain", chosen([repr(-g.imag) for g in gains])
            )
        else:
            values = [f"Complex{{Real({gain.real!r}), Real({gain.imag!r})}}" for gain in gains]
            operation = "{} * " + self._let("Complex", "gain", chosen(values))
        return path._replace(operations=(*path.operations, operation))

    def _follow(self, maps: tuple[Map, ...], shape: Shape, path: _Path, forwards: bool) -> Iterator[_Path]:
        """From the core's side of the maps, of that ``shape``, to the other. Overlapping runs fork it."""
        if not maps:
            yield path
            return
        step, rest = (maps[0], maps[1:]) if forwards else (maps[-1], maps[:-1])
        if isinstance(step, Gather):
            # Going backwards, the length before a gather is unknown, so no earlier one counts as total.
            resized = (*shape[: step.axis], step.length if forwards else -1, *shape[step.axis + 1 :])
            for runs in layers(step.runs, sources=forwards):
                moved = self._gathered(
                    path, step, runs, shape[step.axis] if forwards else step.length, forwards
                )
                yield from self._follow(rest, resized, moved, forwards)
            return
        if isinstance(step, Framing):
            axis, index, pair = step.axis, path.indices, path.pair
            frame, within, hop = index[axis], index[axis + 1], self._number("hop", step.hop)
            joined = _Index(
                self._let(self._int, "base", weighted([(frame.base, hop), (within.base, 1)])),
                self._let(self._int, "offset", weighted([(frame.offset, hop), (within.offset, 1)])),
            )
            path = path._replace(
                indices=(*index[:axis], joined, *index[axis + 2 :]), pair=pair and pair - (pair > axis)
            )
            shape = (*shape[:axis], (step.frames - 1) * step.hop + step.length, *shape[axis + 2 :])
        else:
            path = path._replace(operations=(*path.operations, self._operation(step, path)))
        yield from self._follow(rest, shape, path, forwards)

    def _operation(self, step: Factor | Conjugate | Square | CallScale, path: _Path) -> str:
        if not isinstance(step, Factor):
            return {Conjugate: "conjugate({})", Square: "squared({})", CallScale: "{} * scale_of(a)"}[
                type(step)
            ]
        factor = self._read(step.view, path, "FIXED")
        factor = f"or_one({path.present}, {factor})" if step.divide else factor
        factor = f"conjugate({factor})" if step.conjugate else factor
        return f"quotient({{}}, {factor})" if step.divide else f"{{}} * {factor}"

    def _start(self, shape: Shape, moving: Shape, pair: int | None) -> _Path:
        """A thread's points differ along the axes ``moving``. Along the others all goes into the base."""
        cast = ("Index({})" if self._is_wide else "{}").format
        indices = [
            _Index(cast(f"i{axis}.base"), cast(f"i{axis}.offset"), f"i{axis}")
            if axis in moving
            else _Index(cast(f"whole(i{axis})"), "0", f"i{axis}")
            for axis in range(len(shape))
        ]
        return _Path(tuple(indices), pair)

    def load(self, side: Side, shape: Shape, moving: Shape, pair: int | None, access: str) -> str:
        """With ``pair``, it gives two samples along that axis as one complex number."""
        terms = []
        for path in self._follow(side.maps, shape, self._start(shape, moving, pair), forwards=False):
            value = f"widened({_applied(self._read(side.view, path, access), path.operations[::-1])})"
            # A factor's NaN must not reach the zeros that an earlier gather has put in.
            terms.append(path.or_zero(value) if path.operations else value)
        return self._function(
            "Complex load(const Arguments& a", len(shape), f"return {' + '.join(terms) or '{}'};"
        )

    def store(
        self, side: Side, shape: Shape, moving: Shape, pair: int | None, is_real: bool, access: str
    ) -> str:
        view = side.view
        kind, size = f"{_TYPES[view.dtype]}, {access}", view.dtype.itemsize
        given = "as_pair(z)" if pair is not None else "z.re" if is_real else "z"
        start = self._start(shape, moving, pair)._replace(present="wanted")
        for path in self._follow(side.maps, shape, start, forwards=True):
            value = f"widened({_applied(given, path.operations)})"
            at = f"{path.present}, {self._address(view, path.indices)}"
            if pair is None and view.dtype.kind != "c":
                statement = f"write<{kind}>({at}, {value}.re);"
            elif pair is not None or (
                view.aligned and not any(s % size for s in (view.offset, *view.strides))
            ):
                statement = f"write_two<{kind}>({at}, {value});"
            else:
                statement = f"write_apart<{kind}>({at}, {size // 2}, {value});"
            self._lines.append(statement)
        return self._function("void store(const Arguments& a, bool wanted, Complex z", len(shape))

    def response(self, maps: tuple[Map, ...], shape: Shape, moving: Shape) -> str:
        values = [
            path.or_zero(_applied("z", path.operations))
            for path in self._follow(maps, shape, self._start(shape, moving, None), forwards=True)
        ]
        return self._function(
            "Complex filtered(const Arguments& a, Complex z", len(shape), f"return {''.join(values) or '{}'};"
        )


def _reach(step: Map) -> int:
    """A bound on the indices on both sides of it. The core's own always fit 32 bits; an array's may not."""
    if isinstance(step, Framing):
        return step.frames * step.hop + step.length
    if isinstance(step, Gather):
        return max(step.length, step.last_read())
    return 0


def _applied(value: str, operations: tuple[str, ...]) -> str:
    for operation in operations:
        value = operation.format(value)
    return value


def _below(i: _Index, bound: str) -> str:
    return f"below({i.given}, {bound})" if bound.isdecimal() else f"{i.offset} < {bound} - {i.base}"
