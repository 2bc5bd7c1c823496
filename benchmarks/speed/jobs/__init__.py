"""Whole jobs: one plan of fftgc's, against the best ways to write the same with other libraries."""

import functools
from collections.abc import Iterator, Sequence

from benchmarks.speed.jobs import cosine, libraries
from benchmarks.speed.jobs.convolution import Causal, CausalByChannel, Images, LongFilter, ShortFilter
from benchmarks.speed.jobs.mri import Mri, MriNormal
from benchmarks.speed.jobs.resizing import LowModes, Padded
from benchmarks.speed.jobs.spectrogram import Spectrogram
from benchmarks.speed.jobs.whole import WholeJob
from fftgc.api.documentation import Effort
from fftgc.cli.bench import cuda_peers, host_peers
from fftgc.cli.bench.forms import FLOOR, PLAN, Form, Peer, column

KINDS: dict[str, type[WholeJob]] = {
    "causal convolution": Causal,
    "causal by channel": CausalByChannel,
    "short filter": ShortFilter,
    "2-D convolution": Images,
    "MRI": Mri,
    "MRI normal": MriNormal,
    "spectrogram": Spectrogram,
    "padded 3-D": Padded,
    "modes": LowModes,
    "3-D DCT": cosine.Cosine,
    "long filter": LongFilter,
}
SETUPS: dict[str, type[WholeJob]] = {**KINDS, **dict.fromkeys(cosine.RANKS, cosine.Cosine)}


def against_recipes(job: WholeJob, efforts: Sequence[Effort], peers: Sequence[Peer]) -> Iterator[Form]:
    yield from _ours(job, efforts)
    for library in libraries.installed(peers, job.case.workers):
        yield from library.forms(job.recipes(library), job.cleanup)
    yield Form(FLOOR, FLOOR, job.floor, "floor")


def against_cosine_libraries(
    job: cosine.Cosine, efforts: Sequence[Effort], peers: Sequence[Peer]
) -> Iterator[Form]:
    """Against the libraries that have cosine transforms of their own."""
    yield from _ours(job, efforts)
    if cuda_peers.vkfft in peers:
        yield Form("VkFFT", "VkFFTApp", job.vkfft)
    if host_peers.ducc0 in peers:
        yield Form("ducc0", "out=", job.ducc0)
    if host_peers.scipy in peers:
        library = libraries.SciPy(job.case.workers)
        yield from library.forms(job.recipes(library), job.cleanup)
    yield Form(FLOOR, FLOOR, job.floor, "floor")


def _ours(job: WholeJob, efforts: Sequence[Effort]) -> Iterator[Form]:
    for effort in efforts:
        yield Form(column(PLAN, effort), PLAN, functools.partial(job.ours, effort), "fftgc")
