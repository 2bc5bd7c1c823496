"""The other libraries that transform on CUDA, each in its best forms."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fftgc.cli.bench.cases import Work
from fftgc.cli.bench.forms import Declined, Form, Job, compose, numpy_style
from fftgc.cli.bench.host_peers import NEW_ARRAY

CUPY_PLAN = "plan.fft with out"
_MOST_AXES = 3  # of one cuFFT plan


def cupy(work: Work) -> Iterator[Form]:
    work.cleanup.callback(lambda: work.device.xp.fft.config.get_plan_cache().clear())
    yield Form("CuPy", "cached plan, overwrite_x", functools.partial(_cupy_functions, work))
    if work.case.trailing and len(work.case.dims) <= _MOST_AXES:
        yield Form("CuPy", CUPY_PLAN, functools.partial(_cupy_plan, work))


def _cupy_functions(work: Work) -> Job:
    import cupyx.scipy.fft

    fft, ifft, lengths, axes = numpy_style(cupyx.scipy.fft, work.case)
    src, norm, spare = work.src, work.norm, work.case.task != "inverse"
    if work.case.task != "in place":
        return compose(work, lambda: fft(src, None, axes), lambda y: ifft(y, lengths, axes, norm, spare))

    def store(result: Any) -> Any:
        # Along any axis but the last, overwrite_x is not honoured.
        if result.data.ptr != src.data.ptr:
            src[...] = result
        return src

    return compose(
        work,
        lambda: store(fft(src, None, axes, None, True)),
        lambda y: store(ifft(y, lengths, axes, norm, True)),
    )


def _cupy_plan(work: Work) -> Job:
    from cupy.cuda.cufft import CUFFT_FORWARD, CUFFT_INVERSE
    from cupyx.scipy.fft import get_fft_plan

    case, src, mid, dst, scale = work.case, work.src, work.mid, work.dst, work.scale
    multiply = work.device.xp.multiply
    if case.task != "inverse" or not case.real:
        transform = invert = get_fft_plan(src, None, case.axes, "R2C" if case.real else "C2C").fft
    if case.task != "forward" and case.real:
        invert = get_fft_plan(mid, tuple(case.shape[axis] for axis in case.axes), case.axes, "C2R").fft
    destroys = case.real and case.task == "inverse"

    def forward() -> Any:
        transform(src, mid, CUFFT_FORWARD)
        return mid

    def backward(y: Any) -> Any:
        invert(y.copy() if destroys else y, dst, CUFFT_INVERSE)
        return multiply(dst, scale, dst) if scale else dst

    if case.task == "forward":  # with no Python frame around it, since short calls are measured against this
        return Job(functools.partial(transform, src, mid, CUFFT_FORWARD), output=mid)
    return compose(work, forward, backward)


def torch(work: Work) -> Iterator[Form]:
    import torch as library

    def prepare(with_out: bool) -> Job:
        fft, ifft, lengths, axes = numpy_style(library.fft, work.case)
        src, mid, dst = (library.from_dlpack(x) for x in (work.src, work.mid, work.dst))
        norm, task = work.norm, work.case.task
        if task == "in place":
            mid = dst = src
        elif work.dst is work.mid:
            dst = mid

        def backward(y: Any) -> Any:
            return ifft(y, lengths, axes, norm, out=dst) if with_out else ifft(y, lengths, axes, norm)

        if task == "inverse":
            return Job(lambda: backward(mid))
        forward = (lambda: fft(src, None, axes, out=mid)) if with_out else (lambda: fft(src, None, axes))
        factors = library.from_dlpack(work.scaled_response) if task == "filter" else None
        return compose(work, forward, backward, factors)

    work.cleanup.callback(library.cuda.empty_cache)
    yield Form("torch", "out=", functools.partial(prepare, True))
    if work.case.task != "in place":
        yield Form("torch", NEW_ARRAY, functools.partial(prepare, False))


def nvmath(work: Work) -> Iterator[Form]:
    case = work.case
    if len(case.dims) <= _MOST_AXES and case.axes[-1] == max(case.dims):
        for layout in ("natural",) if case.trailing or case.task == "in place" else ("natural", "optimized"):
            yield Form("nvmath", f"planned, {layout} layout", functools.partial(_nvmath_direct, work, layout))
    if not case.trailing and not case.real and len(case.dims) == 1 and case.task != "inverse":
        yield Form("nvmath", "planned, on a transposed copy", functools.partial(_nvmath_transposed, work))


def _nvmath_plan(work: Work, x: Any, axes: tuple[int, ...], **options: Any) -> Any:
    from nvmath.fft import FFT, UnsupportedLayoutError

    try:
        plan = work.cleanup.enter_context(FFT(x, axes=axes, options=options))
    except UnsupportedLayoutError as error:  # such as a batch on both sides of the transformed axes
        raise Declined from error
    plan.plan()
    return plan


def _nvmath_direct(work: Work, layout: str) -> Job:
    from nvmath.fft import FFTDirection

    case, scale, multiply = work.case, work.scale, work.device.xp.multiply
    ahead, back = FFTDirection.FORWARD, FFTDirection.INVERSE
    if case.task != "inverse":
        plan = _nvmath_plan(work, work.src, case.axes, inplace=case.task == "in place", result_layout=layout)
    if case.task == "forward":
        return Job(lambda: plan.execute(ahead))
    options: dict[str, Any] = {"inplace": case.task != "inverse"}
    if case.real:
        options = {"fft_type": "C2R", "last_axis_parity": "odd" if case.lengths[-1] % 2 else "even"}
    spectrum = work.mid if case.task in ("inverse", "in place") else plan.execute(ahead)
    inverse = _nvmath_plan(work, spectrum, case.axes, result_layout=layout, **options)
    reset = getattr(inverse, "reset_operand_unchecked", inverse.reset_operand)

    def backward(y: Any) -> Any:
        reset(y)
        x = inverse.execute(back)
        return multiply(x, scale, x) if scale else x

    return compose(work, lambda: plan.execute(ahead), backward)


def _nvmath_transposed(work: Work) -> Job:
    from nvmath.fft import FFTDirection

    xp, src, scale, axis = work.device.xp, work.src, work.scale, work.case.dims[0]
    ahead, back, inplace = FFTDirection.FORWARD, FFTDirection.INVERSE, work.case.task == "in place"
    source = xp.moveaxis(src, axis, -1)
    rows = xp.empty(source.shape, src.dtype)
    view = xp.moveaxis(rows, -1, axis)
    plan = _nvmath_plan(work, rows, (rows.ndim - 1,), inplace=True)

    def forward() -> Any:
        xp.copyto(rows, source)
        plan.execute(ahead)
        if inplace:
            xp.copyto(src, view)
        return src if inplace else view

    def backward(_: Any) -> Any:
        if inplace:
            xp.copyto(rows, source)
        plan.execute(back)
        if inplace:
            return xp.multiply(view, scale, src)
        if scale:
            xp.multiply(rows, scale, rows)
        return view

    if work.case.task != "filter":
        return compose(work, forward, backward)
    factors = xp.ascontiguousarray(xp.moveaxis(work.scaled_response, axis, -1))

    def run() -> Any:
        forward()
        return backward(xp.multiply(rows, factors, rows))

    return Job(run)


def vkfft(work: Work) -> Iterator[Form]:
    case = work.case
    if not case.real or case.dims[-1] == len(case.shape) - 1:  # it halves only the contiguous axis
        yield Form("VkFFT", "VkFFTApp", functools.partial(_vkfft, work))


def _vkfft(work: Work) -> Job:
    from pyvkfft.cuda import VkFFTApp

    case, src, mid, dst = work.case, work.src, work.mid, work.dst

    @functools.cache
    def app(inplace: bool) -> Any:
        dtype, norm = np.dtype(case.dtype).type, 1 if work.scale else 0
        return VkFFTApp(case.shape, dtype, axes=case.axes, inplace=inplace, norm=norm, r2c=case.real)

    fft = app(mid is src).fft
    ifft = app(mid is src if case.task == "forward" else dst is mid).ifft
    if case.real and case.task == "inverse":
        # Its complex-to-real transform works in the spectrum if it takes several passes, and only then.
        work.reset()
        spare = mid.copy()
        ifft(spare, dst)
        if not (spare == mid).all():
            copyto = work.device.xp.copyto
            return Job(lambda: (copyto(spare, mid), ifft(spare, dst)), output=dst)
    return compose(work, lambda: fft(src, mid), lambda y: ifft(y, dst))
