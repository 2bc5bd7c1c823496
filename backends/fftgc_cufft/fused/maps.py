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
from fftgc_cufft.fused.source import Arguments, block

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


class _Path(NamedTuple):
    """An element on its way through the maps."""

    indices: tuple[str, ...]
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
        self._lines: list[str] = []
        self._addresses: dict[View, str] = {}  # within one function, with a gap for each index
        self._names = itertools.count()

    def _let(self, kind: str, name: str, value: str) -> str:
        name = f"{name}{next(self._names)}"
        self._lines.append(f"const {kind} {name} = {value};")
        return name

    def _number(self, name: str, value: int) -> str:
        """In the source if it is near a multiple of an eighth of a length, like most pads and shifts."""
        is_usual = any(min(8 * value % n, -8 * value % n) <= 16 * (n > 64) or n <= 8 for n in self._built_in)
        return (
            f"({value})"
            if is_usual and value < 0
            else str(value)
            if is_usual or not value
            else self.arguments.number(name, value)
        )

    def _function(self, head: str, rank: int, *last: str) -> str:
        lines, self._lines, self._addresses = [*self._lines, *last], [], {}
        return block(f"INLINE {head}{''.join(f', int i{axis}' for axis in range(rank))})", lines)

    def _address(self, view: View, index: tuple[str, ...]) -> str:
        """The slowest axes come first, since their terms are the same for all the points of a thread."""
        if view not in self._addresses:
            terms = [self.arguments.array(view)]
            for axis, stride in sorted(enumerate(view.strides), key=lambda each: -abs(each[1])):
                if stride:
                    weight = (
                        stride if stride == view.dtype.itemsize else self.arguments.number("stride", stride)
                    )
                    terms.append(f"Index({{{axis}}}) * {weight}")
            self._addresses[view] = " + ".join(terms)
        return self._addresses[view].format(*index)

    def _read(self, view: View, path: _Path, is_factor: bool = False) -> str:
        """A name for the view's element at that index."""
        kind = f"{_TYPES[view.dtype]}, {str(is_factor).lower()}"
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

    def _gathered(self, path: _Path, step: Gather, runs: list[Run], length: int, forwards: bool) -> _Path:
        """Through runs that do not overlap on the side where it now is, which has that ``length``."""
        i, tests, places = path.indices[step.axis], [], []
        for run in runs:
            here, there = (run.source, run.target) if forwards else (run.target, run.source)
            if here.step < 0:
                here, there = here[::-1], there[::-1]
            offset = f"({i} - {self._number('start', here.start)})" if here.start else i
            step_here = here.step if len(here) > 1 else 1
            test = f"unsigned({offset}) < {self._number('count', len(here) * step_here)}"
            if length in self._lengths and 2 * here[-1] < length:  # so the compiler drops half of the loads
                test = f"{i} < {(length + 1) // 2} && {test}"
            tests.append(test + f" && {offset} % {step_here} == 0" * (step_here > 1))
            count = offset if step_here == 1 else f"int(unsigned({offset}) / {step_here})"
            moved = count if there.step == 1 or len(there) == 1 else f"{count} * ({there.step})"
            places.append(f"{moved} + {self._number('start', there.start)}" if there.start else moved)
        is_total = sum(len(run.source) for run in runs) == length
        tests = [self._let("bool", "in", test) for test in (tests[:-1] if is_total else tests)]

        def chosen(values: list[str]) -> str:
            return (
                "".join(f"{test} ? {value} : " for test, value in zip(tests, values[:-1], strict=False))
                + values[-1]
            )

        index = (
            *path.indices[: step.axis],
            self._let("int", "j", chosen(places)),
            *path.indices[step.axis + 1 :],
        )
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
            joined = self._let(
                "int", "j", f"{index[axis]} * {self._number('hop', step.hop)} + {index[axis + 1]}"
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
        factor = self._read(step.view, path, is_factor=True)
        factor = f"or_one({path.present}, {factor})" if step.divide else factor
        factor = f"conjugate({factor})" if step.conjugate else factor
        return f"quotient({{}}, {factor})" if step.divide else f"{{}} * {factor}"

    def _start(self, shape: Shape, pair: int | None) -> _Path:
        return _Path(tuple([f"i{axis}" for axis in range(len(shape))]), pair)

    def load(self, side: Side, shape: Shape, pair: int | None) -> str:
        """With ``pair``, it gives two samples along that axis as one complex number."""
        terms = []
        for path in self._follow(side.maps, shape, self._start(shape, pair), forwards=False):
            value = f"widened({_applied(self._read(side.view, path), path.operations[::-1])})"
            # A factor's NaN must not reach the zeros that an earlier gather has put in. The compiler also
            # sees from this which loads it can drop.
            terms.append(path.or_zero(value))
        return self._function(
            "Complex load(const Arguments& a", len(shape), f"return {' + '.join(terms) or '{}'};"
        )

    def store(self, side: Side, shape: Shape, pair: int | None, is_real: bool) -> str:
        view = side.view
        kind, size = _TYPES[view.dtype], view.dtype.itemsize
        given = "as_pair(z)" if pair is not None else "z.re" if is_real else "z"
        start = self._start(shape, pair)._replace(present="wanted")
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

    def response(self, maps: tuple[Map, ...], shape: Shape) -> str:
        values = [
            path.or_zero(_applied("z", path.operations))
            for path in self._follow(maps, shape, self._start(shape, None), forwards=True)
        ]
        return self._function(
            "Complex filtered(const Arguments& a, Complex z", len(shape), f"return {''.join(values) or '{}'};"
        )


def _applied(value: str, operations: tuple[str, ...]) -> str:
    for operation in operations:
        value = operation.format(value)
    return value
