"""The bare vendor call for a contiguous batch of complex transforms, as the measure of overhead."""

import ctypes
import functools
import importlib.metadata
from typing import Any

from fftgc.cli.bench.cases import Work
from fftgc.cli.bench.forms import Form, Job

BARE = "bare call"

# From mkl_dfti.h.
_NUMBER_OF_TRANSFORMS, _PLACEMENT, _INPUT_DISTANCE, _OUTPUT_DISTANCE, _THREAD_LIMIT = 7, 11, 14, 15, 27
_COMPLEX, _SINGLE, _DOUBLE, _NOT_INPLACE = 32, 35, 36, 44
# From cufft.h.
_C2C, _Z2Z, _FORWARD = 0x29, 0x69, -1


def bare(work: Work) -> Form:
    name, prepare = ("DFTI", _dfti) if work.device.name == "cpu" else ("cuFFT", _cufft)
    return Form(BARE, name, functools.partial(prepare, work), "yardstick")


@functools.cache
def _mkl() -> ctypes.CDLL:
    for file in importlib.metadata.files("mkl") or ():
        if file.name.startswith("libmkl_rt.so"):
            return ctypes.CDLL(str(file.locate()))
    raise FileNotFoundError("the mkl package has no libmkl_rt")


def _dfti(work: Work) -> Job:
    mkl, case, long = _mkl(), work.case, ctypes.c_long
    handle = ctypes.c_void_p()

    def call(name: str, *args: Any) -> None:
        if status := getattr(mkl, name)(*args):
            raise RuntimeError(f"{name} returned {status}")

    rank, precision = len(case.dims), _SINGLE if case.dtype == "complex64" else _DOUBLE
    lengths = long(case.length) if rank == 1 else (long * rank)(*case.lengths)
    call("DftiCreateDescriptor", ctypes.byref(handle), precision, _COMPLEX, long(rank), lengths)
    work.cleanup.callback(call, "DftiFreeDescriptor", ctypes.byref(handle))
    settings = {
        _PLACEMENT: _NOT_INPLACE,
        _NUMBER_OF_TRANSFORMS: case.size // case.length,
        _INPUT_DISTANCE: case.length,
        _OUTPUT_DISTANCE: case.length,
        _THREAD_LIMIT: case.workers,
    }
    for parameter, value in settings.items():
        call("DftiSetValue", handle, parameter, long(value))
    call("DftiCommitDescriptor", handle)
    src, dst = (ctypes.c_void_p(x.ctypes.data) for x in (work.src, work.mid))
    return Job(lambda: call("DftiComputeForward", handle, src, dst), output=work.mid)


def _cufft(work: Work) -> Job:
    from nvmath.bindings import cufft

    case, lengths = work.case, list(work.case.lengths)
    kind, execute = (_C2C, cufft.exec_c2c) if case.dtype == "complex64" else (_Z2Z, cufft.exec_z2z)
    handle = cufft.create()
    work.cleanup.callback(cufft.destroy, handle)
    layout = lengths, 1, case.length
    cufft.make_plan_many64(handle, len(lengths), lengths, *layout, *layout, kind, case.size // case.length)
    src, dst = work.src.data.ptr, work.mid.data.ptr
    return Job(lambda: execute(handle, src, dst, _FORWARD), output=work.mid)
