"""Who runs in each contest."""

import functools
from collections.abc import Iterator, Sequence

from benchmarks.speed import jobs
from benchmarks.speed.routes import vendor_routes
from benchmarks.speed.vendors import bare
from fftgc.api.documentation import Effort
from fftgc.cli.bench import cuda_peers, forms
from fftgc.cli.bench.cases import Work
from fftgc.cli.bench.forms import DROP_IN_ON_TORCH, ONE_SHOT, PLAN, PRODUCT, Form, Lineup, Peer
from fftgc.devices.threads import default_threads

ONE_THREAD = "one thread"


def plain(work: Work, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    """Every way to ask fftgc for one transform."""
    yield from forms.ours(work, efforts, (PLAN, ONE_SHOT))
    if "estimate" in efforts and work.case.workers == default_threads():
        yield forms.drop_in(work)
        if cuda_peers.torch in peers:
            yield forms.drop_in(work, DROP_IN_ON_TORCH)
    for peer in peers:
        yield from peer(work)
    yield forms.floor(work)


def calls(work: Work, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    """Every way to call a transform that is too small to hide the cost of calling."""
    yield from forms.ours(work, efforts, (PLAN, PRODUCT, ONE_SHOT))
    for peer in peers:
        yield from peer(work)
    if work.device.name.startswith("cuda") and work.case.task == "forward":
        yield bare(work)
    yield forms.floor(work)


def vendor(work: Work, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    yield from forms.ours(work, efforts)
    yield bare(work)
    yield forms.floor(work)


def kernels(work: Work, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    yield from forms.ours(work, efforts)
    yield from vendor_routes(work)
    yield forms.floor(work)


def scaling(work: Work, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    """The case's thread count against one thread."""
    yield from forms.ours(work, efforts)
    for effort in efforts:
        prepare = functools.partial(forms.planned, work, effort, 1)
        yield Form(forms.column(ONE_THREAD, effort), ONE_THREAD, prepare, "fftgc")


def growth(work: Work, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    yield from forms.ours(work, efforts)
    yield forms.floor(work)


LINEUPS: dict[str, Lineup] = {
    "peers": forms.against_peers,
    "plain": plain,
    "jobs": jobs.against_recipes,
    "cosines": jobs.against_cosine_libraries,
    "calls": calls,
    "vendor": vendor,
    "kernels": kernels,
    "scaling": scaling,
    "growth": growth,
}
