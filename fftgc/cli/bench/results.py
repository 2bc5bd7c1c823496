"""What a run finds."""

import dataclasses
import statistics
from collections.abc import Iterable
from typing import Literal, NamedTuple

from fftgc.cli.bench.cases import Case
from fftgc.cli.bench.forms import Role


@dataclasses.dataclass
class Entry:
    """One form's outcome in one case."""

    column: str
    form: str
    role: Role
    status: Literal["ok", "wrong", "failed"] = "ok"
    detail: str = ""
    error: float | None = None  # relative L2; None if it was not measured or is not finite
    planning_seconds: float | None = None
    first_call_seconds: float | None = None  # after planning; only for fftgc
    calls: int = 1  # in each sample
    samples: list[float] = dataclasses.field(default_factory=list)  # seconds a call
    passes: list[str] = dataclasses.field(default_factory=list)
    workspace_bytes: int | None = None

    @property
    def seconds(self) -> float | None:
        return statistics.median(self.samples) if self.status == "ok" and self.samples else None


class Result(NamedTuple):
    case: Case
    entries: list[Entry]
    skipped: str = ""  # why
    broken: bool = False  # it was skipped for an error outside any one form

    def columns(self, role: Role | None = None) -> list[str]:
        return list(dict.fromkeys(entry.column for entry in self.entries if role in (None, entry.role)))

    def seconds(self, column: str, form: str | None = None) -> float | None:
        """The median time of a column's fastest correct form, or of the form named."""
        entries = [entry for entry in self.entries if entry.column == column and form in (None, entry.form)]
        return min(filter(None, (entry.seconds for entry in entries)), default=None)

    def fastest_peer(self) -> str | None:
        times = {column: seconds for column in self.columns("peer") if (seconds := self.seconds(column))}
        return min(times, key=times.__getitem__, default=None)

    def speedup(self, column: str, over: str | None = None, form: str | None = None) -> float | None:
        """How many times faster a column is than another, by default the fastest peer."""
        ours, theirs = self.seconds(column), self.seconds(over or self.fastest_peer() or "", form)
        return theirs / ours if ours and theirs else None


def mean_and_worst(results: Iterable[Result], column: str) -> tuple[float | None, float | None]:
    """The geometric mean and the least of a column's speed-ups over the fastest peer."""
    leads = [lead for result in results if (lead := result.speedup(column))]
    return (statistics.geometric_mean(leads), min(leads)) if leads else (None, None)


class Verdict(NamedTuple):
    """How one effort did on one goal."""

    goal: str
    effort: str
    figure: str
    met: bool
    measured: int  # of the goal's cases
    cases: int
