"""The other libraries that transform NumPy and dpnp arrays, each in its best forms."""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from fftgc.cli.bench.cases import Work
from fftgc.cli.bench.forms import Form, Job, compose, numpy_style

FFTW_PLANNING_SECONDS = 3.0
NEW_ARRAY = "new array"
# FFTW remembers what it gave up on, so only the first attempt at a problem shows it.
_cut_short: set[Hashable] = set()


def _with_out(module: Any, work: Work) -> Job:
    fft, ifft, lengths, axes = numpy_style(module, work.case)
    src, mid, dst, norm = work.src, work.mid, work.dst, work.norm
    return compose(
        work, lambda: fft(src, None, axes, out=mid), lambda y: ifft(y, lengths, axes, norm, out=dst)
    )


def _allocating(module: Any, work: Work) -> Job:
    fft, ifft, lengths, axes = numpy_style(module, work.case)
    src, norm = work.src, work.norm
    return compose(work, lambda: fft(src, None, axes), lambda y: ifft(y, lengths, axes, norm))


def _both(name: str, module: Any, work: Work) -> Iterator[Form]:
    yield Form(name, "out=", functools.partial(_with_out, module, work))
    if work.case.task != "in place":
        yield Form(name, NEW_ARRAY, functools.partial(_allocating, module, work))


def numpy(work: Work) -> Iterator[Form]:
    yield Form("numpy.fft", "out=", functools.partial(_with_out, np.fft, work))


def dpnp(work: Work) -> Iterator[Form]:
    yield from _both("dpnp.fft", work.device.xp.fft, work)


def scipy(work: Work) -> Iterator[Form]:
    def prepare() -> Job:
        import scipy.fft

        case, src, norm = work.case, work.src, work.norm
        fft, ifft, lengths, axes = numpy_style(scipy.fft, case)
        inplace, spare, workers = case.task == "in place", case.task != "inverse", case.workers
        return compose(
            work,
            lambda: fft(src, None, axes, None, inplace, workers),
            lambda y: ifft(y, lengths, axes, norm, spare, workers),
        )

    yield Form("scipy.fft", "overwrite_x", prepare)


def under_mkl_fft(form: Form, workers: int) -> Form:
    """A form that calls mkl_fft, held to a number of threads."""
    import mkl_fft as library

    @contextlib.contextmanager
    def threads() -> Iterator[None]:
        # The setting is this thread's own, and is put back before the next contender's turn.
        set_threads = ctypes.CDLL(library._pydfti.__file__).MKL_Set_Num_Threads_Local
        before = set_threads(workers)
        try:
            yield
        finally:
            set_threads(before)

    def prepare() -> Job:
        # mkl_fft keeps its last descriptor, with the thread count that it was committed under.
        library.fft(np.ones(3, np.complex64))
        return form.prepare()

    return form._replace(prepare=prepare, scope=threads)


def mkl_fft(work: Work) -> Iterator[Form]:
    import mkl_fft as library

    def scaled_apart() -> Job:
        fft, ifft, lengths, axes = numpy_style(library, work.case)
        src, mid, dst, scale = work.src, work.mid, work.dst, 1 / work.case.length
        return compose(
            work,
            lambda: fft(src, None, axes, out=mid),
            lambda y: np.multiply(ifft(y, lengths, axes, "forward", out=dst), scale, out=dst),
        )

    forms = list(_both("mkl_fft", library, work))
    if len(work.case.dims) > 1 and work.case.task in ("inverse", "round trip"):
        # oneMKL applies the scale of some threaded 2-D inverses twice, which rules out the other forms.
        forms.append(Form("mkl_fft", "out=, scaled apart", scaled_apart))
    for form in forms:
        yield under_mkl_fft(form, work.case.workers)


def ducc0(work: Work) -> Iterator[Form]:
    def prepare() -> Job:
        from ducc0.fft import c2c, c2r, r2c

        case, src, mid, dst = work.case, work.src, work.mid, work.dst
        axes, workers, norm = case.dims, case.workers, 2 if work.scale else 0
        if case.real:
            last, spare = case.lengths[-1], case.task != "inverse"
            return compose(
                work,
                lambda: r2c(src, axes, True, 0, mid, workers),
                lambda y: c2r(y, axes, last, False, norm, dst, workers, spare),
            )
        return compose(
            work,
            lambda: c2c(src, axes, True, 0, mid, workers),
            lambda y: c2c(y, axes, False, norm, dst, workers),
        )

    yield Form("ducc0", "out=", prepare)


def pyfftw(work: Work) -> Iterator[Form]:
    case, mid, dst, scale = work.case, work.mid, work.dst, work.scale
    problem = case.shape, case.dims, case.dtype, case.workers, case.task == "in place"

    def plan(src: Any, out: Any, direction: str, threads: int, *flags: str) -> Callable[[], None]:
        import pyfftw as library

        flags, start = ("FFTW_MEASURE", *flags), time.perf_counter()
        execute: Callable[[], None] = library.FFTW(
            src, out, case.dims, direction, flags, threads, FFTW_PLANNING_SECONDS
        ).execute
        if time.perf_counter() - start >= FFTW_PLANNING_SECONDS:
            _cut_short.add(problem)
        return execute

    def prepare(threads: int) -> Job:
        job = build(threads)
        return job._replace(caveat="planning ran out of time") if problem in _cut_short else job

    def build(threads: int) -> Job:
        if case.task != "inverse":
            transform = plan(work.src, mid, "FFTW_FORWARD", threads)
            if case.task == "forward":
                return Job(transform, output=mid)
        # FFTW cannot keep the input of a complex-to-real transform over several axes.
        copies = case.task == "inverse" and case.real and len(case.dims) > 1
        spectrum = work.device.empty(mid.shape, mid.dtype) if copies else mid
        flags = ["FFTW_DESTROY_INPUT"] if case.real and (copies or case.task != "inverse") else []
        invert = plan(spectrum, dst, "FFTW_BACKWARD", threads, *flags)
        parts = dst.view(np.finfo(dst.dtype).dtype)

        def forward() -> Any:
            transform()
            return mid

        def backward(y: Any) -> Any:
            if copies:
                np.copyto(spectrum, y)
            invert()
            if scale:
                np.multiply(parts, scale, out=parts)
            return dst

        return compose(work, forward, backward)

    yield Form("pyFFTW", "FFTW_MEASURE", functools.partial(prepare, case.workers))
    if case.workers > 1 and case.size <= 1 << 16:
        yield Form("pyFFTW", "FFTW_MEASURE, one thread", functools.partial(prepare, 1))
