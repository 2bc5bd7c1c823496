"""The specification of a schedule: what fftgc.contract says that it computes, in NumPy, on raw bytes.

It also asserts whatever a backend may assume, such as that a core's data is dense and aligned. Memory that
nothing has written holds NaN, and NumPy refuses any view that reaches outside its buffer.
"""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np

from fftgc.contract import INPUT, OPERANDS, OUTPUT, TILE, WORK, Factor, Framing
from fftgc.transform.maps import CallScale, Conjugate, Gather, Square

POISON = 0xFF  # a NaN in every precision


class Pointer(NamedTuple):
    """A place in an array of bytes, whose start counts as aligned to anything."""

    memory: np.ndarray
    offset: int = 0


def poisoned(nbytes):
    return np.full(nbytes, POISON, np.uint8)


def same_elements(a, b):
    return (a.ctypes.data, a.shape, a.strides, a.itemsize) == (b.ctypes.data, b.shape, b.strides, b.itemsize)


def put(array, values):
    """A real array takes the real part."""
    assert values.shape == array.shape
    array[...] = values if array.dtype.kind == "c" else values.real


def gathered(values, step):
    lines = np.moveaxis(values, step.axis, 0)
    result = np.zeros((step.length, *lines.shape[1:]), complex)
    for source, target, gain in step.runs:
        assert len(source) == len(target) and min(*source, *target) >= 0
        result[list(target)] += gain * lines[list(source)]
    return np.moveaxis(result, 0, step.axis)


def points_of(placed):
    """An index for the points that an array has."""
    if placed is None:
        return slice(None)
    points = [point for run in placed.runs for point in run]
    assert len(set(points)) == len(points)
    return points


def hermitian(spectrum, lengths):
    """Of an ``(outer, *bins, inner)`` half spectrum."""
    result = spectrum.copy()
    for edge in (0,) if lengths[-1] % 2 else (0, lengths[-1] // 2):
        plane = mirrored = spectrum[..., edge, :]
        for axis, n in enumerate(lengths[:-1], 1):
            mirrored = mirrored.take(-np.arange(n) % n, axis)
        result[..., edge, :] = (plane + mirrored.conj()) / 2
    return result


def transformed(core, x, response):
    axes, lengths = tuple(range(1, len(core.lengths) + 1)), core.lengths
    match core.op:
        case "c2c" if core.backward:
            return np.fft.ifftn(x, axes=axes, norm="forward")
        case "c2c":
            return np.fft.fftn(x, axes=axes)
        case "r2c":
            return np.fft.rfftn(x.real, axes=axes)
        case "c2r":
            return np.fft.irfftn(x, lengths, axes, norm="forward")
        case "filter":
            return np.fft.ifft(response * np.fft.fft(x, axis=1), axis=1, norm="forward")
        case "rfilter":
            return np.fft.irfft(response * np.fft.rfft(x.real, axis=1), *lengths, axis=1, norm="forward")
        case "hermitian":
            return hermitian(x, lengths)
        case "dct" | "dst":
            for axis, n in zip(axes, lengths, strict=True):
                x = np.moveaxis(np.moveaxis(x.real, axis, -1) @ cosine_matrix(core, n).T, -1, axis)
            return x


def cosine_matrix(core, n):
    k, j, sine = np.arange(n)[:, None], np.arange(n), core.op == "dst"
    second = 2 * (np.sin if sine else np.cos)(np.pi * ((k + sine) * (2 * j + 1) % (4 * n)) / (2 * n))
    second[-1 if sine else 0] *= core.edge / 2 if core.backward else 1 / core.edge
    return second.T if core.backward else second


def through_leg(values, leg):
    """As fftgc/transform/legs.py describes it."""
    leg = leg._replace(pitch=0)
    x, points = np.moveaxis(values, leg.axis, -1), leg.points
    sign = 1 if leg.backward else -1
    turn = np.exp(-1j * np.pi * np.arange(points + 1) / points)
    if leg.op == "c2r" and leg.done == 1:
        x = hermitian(x[..., None], (2 * points,))[..., 0]
        x = (x + x[..., ::-1].conj() + 1j * turn.conj() * (x - x[..., ::-1].conj()))[..., :points]
    elif (
        leg.op != "c2c"
        and x.shape[-1] == 2 * points
        and not (leg.op == "r2c" and leg.done > 1 and leg.transposed)
    ):
        x = x.real[..., 0::2] + 1j * x.real[..., 1::2]
    point, other = np.arange(leg.length), np.arange(leg.others)[:, None]
    before, after = (point * step + other * other_step for step, other_step in leg.steps())
    lines = x[..., before] * (np.exp(sign * 2j * np.pi * point * other / points) if leg.done > 1 else 1)
    y = np.zeros((*x.shape[:-1], points), complex)
    y[..., after] = np.fft.ifft(lines, norm="forward") if leg.backward else np.fft.fft(lines)
    if leg.op == "r2c" and (leg.rest == 1 or leg.transposed):
        y = np.concatenate([y, y[..., :1]], -1)
        if leg.rest == 1:
            y = (y + y[..., ::-1].conj() - 1j * turn * (y - y[..., ::-1].conj())) / 2
    elif leg.op != "c2c":
        y = np.stack([y.real, y.imag], -1).reshape(*y.shape[:-1], -1)
    return np.moveaxis(y, -1, leg.axis)


def framed(values, step):
    places = np.arange(step.frames)[:, None] * step.hop + np.arange(step.length)
    return values.take(places, step.axis)


class Interpreter:
    """One call. ``src``, ``dst`` and the operands are pointers."""

    def __init__(self, rules, src, dst, scale=1.0, operands=()):
        self.rules, self.scale = rules, scale
        self.pointers = {INPUT: src, OUTPUT: dst, **dict(enumerate(operands, OPERANDS))}
        self.slab = ()

    def run(self, schedule):
        self.pointers[WORK] = Pointer(poisoned(schedule.work_bytes))
        for table in schedule.tables():
            values = table.values()
            assert (values.size, values.dtype) == (table.length, table.dtype)
            self.pointers[table] = Pointer(np.frombuffer(values.tobytes(), np.uint8))
        for passes in schedule.launches():
            self.run_launch(passes)

    def run_launch(self, passes):
        for step in passes:
            slabs = list(itertools.product(*map(range, step.counts)))
            random.Random(0).shuffle(slabs)  # threads may take them in any order
            for self.slab in slabs:
                self.pointers[TILE] = Pointer(poisoned(step.tile_bytes))
                self.run_slab(step)

    def run_slab(self, step):
        load, core, store = step[:3]
        if load is None:
            self.array(store.view)[...] = 0
        elif core and core.fusion:
            self.run_fused(step)
        elif core and core.whole:
            self.run_whole(step)
        elif core is None:
            assert not (load.tile or store.tile or store.maps)
            self.move(load.view, load.maps, store.view)
        else:
            assert (load.tile or core.src or not load.maps) and (store.tile or core.dst or not store.maps)
            assert not (load.tile and core.src) and not (store.tile and core.dst)
            if load.tile:
                self.move(load.view, load.maps, load.tile)
            self.run_core(step)
            if store.tile:
                self.move(store.tile, store.maps, store.view)

    def run_fused(self, step):
        load, core, store = step[:3]
        signal, legs, middle, _ = core.fusion
        assert not (load.tile or store.tile or step.counts) and core.solver == self.rules.fuser.name
        values = self.array(load.view).astype(complex)
        for each in load.maps:
            values = framed(values, each) if isinstance(each, Framing) else self.mapped(values, each)
        assert values.shape == signal.shape
        for leg in legs:
            values = through_leg(values, leg)
        for each in middle or ():
            values = self.times_striped(values, each, *legs) if legs[0].pitch else self.mapped(values, each)
        for leg in () if middle is None else reversed(legs):
            values = through_leg(values, leg.undone())
        for each in store.maps:
            if isinstance(each, Framing):
                assert each.hop == each.length
                values = values.reshape(*values.shape[: each.axis], -1, *values.shape[each.axis + 2 :])
            else:
                values = self.mapped(values, each)
        power = 2 if Square() in store.maps else 1
        put(self.array(store.view), values * (self.scale**power if core.scaled else 1))

    def times_striped(self, values, factor, leg):
        bins = np.arange(values.shape[leg.axis])
        assert factor.view.shape[leg.axis] == leg.done * leg.pitch and factor == Factor(factor.view)
        return values * self.array(factor.view).take(bins % leg.done * leg.pitch + bins // leg.done, leg.axis)

    def run_whole(self, step):
        core, x, y = step.core, self.array(step.load.view).astype(complex), self.array(step.store.view)
        dims, norm = core.whole.dims, "forward" if core.backward else "backward"
        assert core.solver == self.rules.at_once.name and core.scaled and isinstance(self.scale, float)
        function = {
            "c2c": np.fft.ifftn if core.backward else np.fft.fftn,
            "r2c": np.fft.rfftn,
            "c2r": np.fft.irfftn,
        }
        lengths = [max(x.shape[axis], y.shape[axis]) for axis in dims]
        weights = np.ones(lengths[-1] // 2 + 1)
        weights[1 : (lengths[-1] + 1) // 2] = 2.0**core.whole.weight
        weights = weights.reshape(-1, *[1] * (x.ndim - 1 - dims[-1]))
        x = x.real if core.op == "r2c" else x * weights if core.op == "c2r" else x
        put(y, self.scale * function[core.op](x, lengths, dims, norm) * (weights if core.op == "r2c" else 1))

    def pointer(self, view):
        """To the first element of the current slab."""
        assert len(view.hops) in (0, len(self.slab))
        memory, offset = self.pointers[view.buffer]
        hopped = sum(i * hop for i, hop in zip(self.slab, view.hops, strict=False))
        return Pointer(memory, offset + view.offset + hopped)

    def array(self, view):
        return np.ndarray(view.shape, view.dtype, *self.pointer(view), view.strides)

    def move(self, src, maps, dst):
        source, target = self.array(src), self.array(dst)
        if np.shares_memory(source, target):  # a backend goes an element at a time, in any order
            assert same_elements(source, target) and not any(isinstance(step, Gather) for step in maps)
        values = source.astype(complex)
        for step in maps:
            values = self.mapped(values, step)
        assert values.shape == dst.shape
        summed = tuple(axis for axis, stride in enumerate(dst.strides) if not stride)
        values = values.sum(summed, keepdims=True)
        put(self.array(dst._replace(shape=values.shape)), values)

    def mapped(self, values, step):
        match step:
            case Gather():
                return gathered(values, step)
            case Factor(view, conjugate, divide):
                assert view.shape == values.shape and view.buffer not in (INPUT, OUTPUT, TILE)
                factors = self.array(view).astype(complex)
                factors = factors.conj() if conjugate else factors
                return values / factors if divide else values * factors
            case Conjugate():
                return values.conj()
            case Square():
                return values * values.conj()
            case CallScale():
                return values * self.scale
        raise AssertionError(f"{step} is no map")

    def seen(self, core, view, placed, shape, is_complex):
        """The array that a core sees at the start of a view."""
        dtype = np.dtype(("D" if core.double else "F") if is_complex else "d" if core.double else "f")
        memory, offset = self.pointer(view)
        strides = placed and [dtype.itemsize * each for each in (placed.slab_stride, placed.point_stride, 1)]
        shape = (len(points_of(placed)),) if placed else shape
        array = np.ndarray((core.outer, *shape, core.inner), dtype, memory, offset, strides)
        assert (view.dtype, math.prod(view.shape)) == (dtype, array.size)
        assert offset % (core.itemsize if self.rules.pairs_reals else dtype.itemsize) == 0
        return array

    def run_core(self, step):
        core, rules = step.core, self.rules
        [solver] = [each for each in rules.solvers if each.name == core.solver]
        assert solver.trips(core, core.size) is not None and len(core.lengths) <= rules.rank
        assert solver.takes_placements or not core.is_placed
        full, real = (core.lengths, True), (core.lengths, False)
        half = (*core.lengths[:-1], core.lengths[-1] // 2 + 1), True
        before, after = {
            "c2c": (full, full),
            "r2c": (real, half),
            "c2r": (half, real),
            "filter": (full, full),
            "rfilter": (real, real),
            "hermitian": (half, half),
            "dct": (real, real),
            "dst": (real, real),
        }[core.op]
        source = self.seen(core, step.load.tile or step.load.view, core.src, *before)
        target = self.seen(core, step.store.tile or step.store.view, core.dst, *after)
        assert same_elements(source, target) if core.in_place else not np.shares_memory(source, target)

        response = None
        if core.op in ("filter", "rfilter"):
            (bins,), _ = half if core.op == "rfilter" else full
            assert (step.response.dtype.kind, step.response.dtype.itemsize) == ("c", core.itemsize)
            strides = [stride * core.itemsize for stride in core.response]
            response = self.array(
                step.response._replace(shape=(core.outer, bins, core.inner), strides=strides)
            )

        x = np.zeros((core.outer, *before[0], core.inner), complex)
        x[:, points_of(core.src)] = source
        if core.op == "c2r" and rules.fragile_c2r:
            assert np.array_equal(x, hermitian(x, core.lengths))
            source[...] = np.nan
        assert not core.scaled or isinstance(self.scale, float)
        put(
            target,
            transformed(core, x, response)[:, points_of(core.dst)] * (self.scale if core.scaled else 1),
        )
