"""The ways in which a library can run a case, and fftgc's own."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import fftgc
from fftgc import numpy_fft
from fftgc.api.documentation import Effort
from fftgc.cli.bench.cases import Case, Work

Role = Literal["fftgc", "peer", "yardstick", "floor"]
PLAN, PRODUCT, ONE_SHOT = "plan", "p * x", "one-shot"
DROP_IN, DROP_IN_ON_TORCH = "numpy_fft", "numpy_fft on torch"
FLOOR = "copy"


class Declined(Exception):
    """A peer says, while planning, that it has no way to run the case. Its form is left out."""


class Job(NamedTuple):
    """A form that is planned and ready to time."""

    run: Callable[[], Any]
    halfway: Callable[[], Any] | None = None  # a round trip's forward half; doing nothing must not pass
    output: Any = None  # where the result is, unless ``run`` returns it
    plans: tuple[fftgc.Plan, ...] = ()
    caveat: str = ""  # why this may not be the library's best


class Form(NamedTuple):
    """One way to run a case. Of the forms that share a column, the fastest counts."""

    column: str
    name: str
    prepare: Callable[[], Job]
    role: Role = "peer"
    scope: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext  # around each use


Peer = Callable[[Work], Iterable[Form]]
# Gives a contest's forms, from the work, the efforts asked for and the peers installed.
Lineup = Callable[[Any, Sequence[Effort], Sequence[Peer]], Iterable[Form]]


def numpy_style(module: Any, case: Case) -> tuple[Callable[..., Any], Callable[..., Any], Any, Any]:
    """A module's forward and inverse functions for a case, and the inverse's lengths and axes."""
    prefix, suffix = "r" * case.real, "n" * (len(case.dims) > 1)
    forward, inverse = (getattr(module, f"{sign}{prefix}fft{suffix}") for sign in ("", "i"))
    lengths, axes = (case.lengths, case.dims) if suffix else (case.lengths[0], case.dims[0])
    return forward, inverse, lengths if case.real else None, axes


def compose(
    work: Work, forward: Callable[[], Any], backward: Callable[[Any], Any], factors: Any = None
) -> Job:
    """A peer's job, from its transform of ``work.src`` and its inverse scaled by ``work.scale``."""
    task, spectrum = work.case.task, work.mid
    if task == "forward":
        return Job(forward)
    if task == "inverse":
        return Job(lambda: backward(spectrum))
    if task == "filter":
        response = work.scaled_response if factors is None else factors
        return Job(lambda: backward(operator.imul(forward(), response)))
    return Job(lambda: backward(forward()), forward)


def column(variant: str, effort: str) -> str:
    return f"fftgc {effort}" if variant == PLAN else f"fftgc {variant}, {effort}"


def planned(work: Work, effort: Effort, threads: int | None) -> Job:
    case, src, mid, dst = work.case, work.src, work.mid, work.dst
    options: dict[str, Any] = {"effort": effort, "threads": threads}
    if case.task == "filter":
        f = fftgc.plan_filter(src, work.data.response, case.dims, **options)
        return Job(lambda: f(src, out=dst), plans=(f,))
    if case.task == "in place":
        p = fftgc.plan_fft_(src, case.dims, **options)
    elif case.real:
        p = fftgc.plan_rfft(src, case.dims, **options)
    else:
        p = fftgc.plan_fft(src, case.dims, **options)
    q = p.inv
    if case.task == "forward":
        return Job(lambda: p(src, out=mid), plans=(p,))
    if case.task == "inverse":
        return Job(lambda: q(mid, out=dst), plans=(q,))
    return Job(lambda: q(p(src, out=mid), out=dst), lambda: p(src, out=mid), plans=(p, q))


def _product(work: Work, effort: Effort, threads: int | None) -> Job:
    p, x = fftgc.plan_fft(work.src, work.case.dims, effort=effort, threads=threads), work.src
    if work.case.task == "inverse":
        p, x = p.inv, work.mid
    return Job(lambda: p * x, plans=(p,))


def _one_shot(work: Work, effort: Effort, threads: int | None) -> Job:
    case, x, y = work.case, work.src, work.mid
    dims = None if case.dims == tuple(range(x.ndim)) else case.dims[0] if len(case.dims) == 1 else case.dims
    fft, fft_, ifft_ = fftgc.rfft if case.real else fftgc.fft, fftgc.fft_, fftgc.ifft_
    if case.task == "forward":
        return Job(lambda: fft(x, dims, threads=threads, effort=effort))
    if case.task == "inverse":
        ifft, irfft, halved = fftgc.ifft, fftgc.irfft, case.lengths[-1]
        if case.real:
            return Job(lambda: irfft(y, halved, dims, threads=threads, effort=effort))
        return Job(lambda: ifft(y, dims, threads=threads, effort=effort))

    def forward() -> Any:
        return fft_(x, dims, threads=threads, effort=effort)

    return Job(lambda: ifft_(forward(), dims, threads=threads, effort=effort), forward)


def ours(work: Work, efforts: Sequence[Effort], variants: Sequence[str] = (PLAN,)) -> Iterator[Form]:
    """``PRODUCT`` serves complex forward and inverse cases. ``ONE_SHOT`` adds real and in-place ones."""
    makers = {PLAN: planned, PRODUCT: _product, ONE_SHOT: _one_shot}
    for variant in variants:
        for effort in efforts:
            prepare = functools.partial(makers[variant], work, effort, work.case.threads)
            yield Form(column(variant, effort), variant, prepare, "fftgc")


def drop_in(work: Work, variant: str = DROP_IN) -> Form:
    """``fftgc.numpy_fft`` on a forward or inverse case. It has no choice of effort or threads."""

    def prepare() -> Job:
        fft, ifft, lengths, axes = numpy_style(numpy_fft, work.case)
        x = work.src if work.case.task == "forward" else work.mid
        if variant == DROP_IN_ON_TORCH:
            import torch

            x = torch.from_dlpack(x)
        if work.case.task == "forward":
            return Job(lambda: fft(x, None, axes))
        return Job(lambda: ifft(x, lengths, axes))

    return Form(column(variant, "estimate"), variant, prepare, "fftgc")


def floor(work: Work) -> Form:
    """A plain copy of the signal, once for each time that the case must write its whole result."""

    def prepare() -> Job:
        case, src, copyto = work.case, work.src, work.device.xp.copyto
        dst = work.device.empty(case.shape, case.dtype) if case.real or work.mid is src else work.mid
        if case.task in ("round trip", "in place"):
            return Job(lambda: (copyto(dst, src), copyto(src, dst)))
        if case.task == "inverse" and dst is work.mid:
            dst = work.dst
        return Job(lambda: copyto(dst, src))

    return Form(FLOOR, FLOOR, prepare, "floor")


def against_peers(work: Work, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    yield from ours(work, efforts, (PLAN, ONE_SHOT) if work.case.task == "in place" else (PLAN,))
    for peer in peers:
        yield from peer(work)
    yield floor(work)
