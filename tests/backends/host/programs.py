"""Loads the host's backends, and runs their programs between guard bytes."""

import math
import random as stdlib_random

import numpy as np
import pytest

from cases import Case
from fftgc.contract import Queue
from fftgc_mkl.backend import MklBackend
from fftgc_native.backend import NativeBackend
from support import assert_close, require

ISAS = ("simd128", "avx2", "avx512")
GUARD = 0xFF  # a NaN in both precisions, so that reading past an array spoils the result too


def load(name, switch):
    """A new backend, as FFTGC_KERNELS=``switch`` would make it."""
    require(name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FFTGC_KERNELS", switch)
        backend = {"mkl": MklBackend, "native": NativeBackend}[name]()
    backend.describe()  # which loads oneMKL
    if switch != "0" and backend.isa != switch:
        pytest.skip(f"the processor has no {switch}")
    return backend


class Guarded:
    """An array that starts ``offset`` bytes into a cache line, between bytes that must not change."""

    def __init__(self, shape, dtype, offset=0):
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.full(nbytes + 512, GUARD, np.uint8)
        start = 192 + -memory.ctypes.data % 64 + offset
        self.array = memory[start : start + nbytes].view(dtype).reshape(shape)
        self.guards = memory[:start], memory[start + nbytes :]

    def intact(self):
        return all((guard == GUARD).all() for guard in self.guards)


def uncommitted(backend, schedules):
    return backend.program(schedules, Queue("cpu"))


def committed(backend, schedules):
    program = uncommitted(backend, schedules)
    program.commit()
    return program


def uses_kernels(schedules):
    return any("kernel" in core.solver for schedule in schedules for core in schedule.cores())


def apply(program, x, out, which=0, operands=(), scale=1.0):
    """Run one of the program's schedules."""
    schedule = program.schedules[which]
    work = Guarded((program.needs(schedule)[0],), np.uint8)
    lent = work.array.ctypes.data if work.array.size else 0
    addresses = tuple(operand.ctypes.data for operand in operands)
    program.bind(schedule)(x.ctypes.data, out.ctypes.data, scale, addresses, lent, None)
    assert work.intact()
    return out


def check(case, program, scale=1.0, offset=0):
    for which, (given, wanted, dtype) in enumerate(case.calls):
        src = Guarded(given.shape, given.dtype, offset)
        dst = src if case.inplace else Guarded(wanted.shape, dtype, offset)
        src.array[...] = given
        assert_close(apply(program, src.array, dst.array, which, case.operands, scale), scale * wanted)
        assert src.intact() and dst.intact()
        assert case.inplace or np.array_equal(src.array, given)


def seeded_case(seed):
    rng = stdlib_random.Random(seed)

    def length():
        smooth = rng.choice([3, 5, 6, 7, 10, 11, 13]) ** rng.randint(1, 3) << rng.randint(0, 6)
        any_length = rng.randint(1, rng.choice([9, 70, 700, 30000]))
        return rng.choice([smooth, 1 << rng.randint(1, 15), any_length, any_length])

    while math.prod(shape := tuple(length() for _ in range(rng.randint(1, 4)))) > 150_000:
        pass
    dims = tuple(axis for axis in range(len(shape)) if rng.random() < 0.6)
    halved = rng.choice(dims) if dims and rng.random() < 0.5 else None
    varies = tuple(rng.random() < 0.6 for _ in shape) if rng.random() < 0.35 else None
    inplace = (halved is None or varies is not None) and rng.random() < 0.4
    return Case(shape, dims, halved, rng.random() < 0.5, inplace=inplace, varies=varies, threads=seed % 3 + 1)
