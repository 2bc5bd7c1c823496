"""A suite of cases, and the short one that ``fftgc bench`` runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fftgc.api.documentation import Effort
from fftgc.cli.bench.cases import Case, Checked, case
from fftgc.cli.bench.forms import Lineup, against_peers
from fftgc.cli.bench.results import Result, Verdict
from fftgc.cli.devices import Device

EFFORTS: Sequence[Effort] = ("estimate", "measure")


class Suite(NamedTuple):
    cases: Sequence[Case]
    lineups: Mapping[str, Lineup] = {"peers": against_peers}  # by contest
    judge: Callable[[Sequence[Result], Sequence[str]], list[Verdict]] | None = None  # results, efforts
    jobs: Mapping[str, Callable[[Device, Case], Checked]] = {}  # by kind, what sets up a case that is a job
    efforts: Sequence[Effort] = EFFORTS
    notes: Sequence[str] = ()  # for the report

    def default_efforts(self, case: Case) -> Sequence[Effort]:
        """Drawn cases are many, so they are timed only at fftgc's default effort."""
        return EFFORTS[:1] if case.kind else self.efforts


def short(kind: str, threads: Sequence[int] | None) -> Suite:
    """A few cases that take seconds."""
    batch = 8 if kind == "cuda" else 1
    cases = [
        case("forward", (1024,)),
        case("round trip", (256, 256)),
        case("round trip", (2048 * batch, 1024), 1),
        case("filter", (2048 * batch, 1024), 1),
        case("round trip", (2048 * batch, 1000), 1, "float32"),
        case("in place", (batch, 32000, 64), 1),
    ]
    counts: Sequence[int | None] = threads or [None]
    return Suite([each._replace(threads=count) for each in cases for count in counts])
