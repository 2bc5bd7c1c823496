"""The ways in which a library can run a case, and fftgc's own."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import fftgc
from fftgc.api.documentation import Effort
from fftgc.cli.bench.cases import Work

Role = Literal["fftgc", "peer", "yardstick", "floor"]
PLAN, PRODUCT, ONE_SHOT = "plan", "p * x", "one-shot"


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
Lineup = Callable[[Work, Sequence[Effort], Sequence[Peer]], Iterable[Form]]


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
    planner = fftgc.plan_fft_ if case.task == "in place" else fftgc.plan_rfft if case.real else fftgc.plan_fft
    p = planner(src, case.dims, **options)
    q = p.inv
    if case.task == "forward":
        return Job(lambda: p(src, out=mid), plans=(p,))
    if case.task == "inverse":
        return Job(lambda: q(mid, out=dst), plans=(q,))
    return Job(lambda: q(p(src, out=mid), out=dst), lambda: p(src, out=mid), plans=(p, q))


def _product(work: Work, effort: Effort, threads: int | None) -> Job:
    x = work.src
    p = fftgc.plan_fft(x, work.case.dims, effort=effort, threads=threads)
    return Job(lambda: p * x, plans=(p,))


def _one_shot(work: Work, effort: Effort, threads: int | None) -> Job:
    x, axes = work.src, work.case.dims
    dims = None if len(axes) == x.ndim else axes[0] if len(axes) == 1 else axes
    fft, fft_, ifft_ = fftgc.fft, fftgc.fft_, fftgc.ifft_
    if work.case.task == "forward":
        return Job(lambda: fft(x, dims, threads=threads, effort=effort))

    def forward() -> Any:
        return fft_(x, dims, threads=threads, effort=effort)

    return Job(lambda: ifft_(forward(), dims, threads=threads, effort=effort), forward)


def ours(work: Work, efforts: Sequence[Effort], variants: Sequence[str] = (PLAN,)) -> Iterator[Form]:
    """``PRODUCT`` serves complex forward cases, and ``ONE_SHOT`` those and in-place ones."""
    makers = {PLAN: planned, PRODUCT: _product, ONE_SHOT: _one_shot}
    for variant in variants:
        for effort in efforts:
            prepare = functools.partial(makers[variant], work, effort, work.case.threads)
            yield Form(column(variant, effort), variant, prepare, "fftgc")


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

    return Form("copy", "copy", prepare, "floor")


def against_peers(work: Work, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    yield from ours(work, efforts, (PLAN, ONE_SHOT) if work.case.task == "in place" else (PLAN,))
    for peer in peers:
        yield from peer(work)
    yield floor(work)
