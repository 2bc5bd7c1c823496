"""A run's results as Markdown, as JSON, and as a line for each case."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from fftgc.cli.bench.forms import FLOOR
from fftgc.cli.bench.results import Result, Verdict, mean_and_worst
from fftgc.lifetime import sizes


@dataclasses.dataclass
class Report:
    command: str
    model: str  # the processor or card
    is_gpu: bool
    versions: dict[str, str]
    absent: dict[str, str]
    notes: list[str]
    results: list[Result] = dataclasses.field(default_factory=list)
    verdicts: list[Verdict] = dataclasses.field(default_factory=list)
    complete: bool = False

    def write(self, stem: Path) -> None:
        """Replace the two files, each in one step."""
        for suffix, text in ((".md", self.markdown()), (".json", self.json())):
            partial = stem.with_suffix(".partial")
            partial.write_text(text + "\n", encoding="utf-8")
            partial.replace(stem.with_suffix(suffix))

    def json(self) -> str:
        results = [
            {
                "name": result.case.name,
                **result.case._asdict(),
                "skipped": result.skipped,
                "entries": [{**vars(entry), "seconds": entry.seconds} for entry in result.entries],
            }
            for result in self.results
        ]
        verdicts = [verdict._asdict() for verdict in self.verdicts]
        return json.dumps({**vars(self), "results": results, "verdicts": verdicts}, indent=1)

    def markdown(self, brief: bool = False) -> str:
        """With ``brief``, drawn cases are only summed up by kind."""
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        unit = "in microseconds" if self.is_gpu else "relative to the first column's"
        blocks = [
            f"# Speed on {self.model}",
            f"`{self.command}`" + ("" if self.complete else " (unfinished)"),
            f"{versions}.",
            f"Times are medians, {unit}; lower is faster. Each peer is shown in its fastest correct form.\n"
            "A speed-up is the fastest peer's time over fftgc's.",
            *self.notes,
        ]
        sections: dict[str, list[Result]] = {}
        for result in self.results:
            case = result.case
            if result.entries:
                title = case.contest if case.kind else f"{case.contest}: {case.task}"
                sections.setdefault(title.capitalize(), []).append(result)
        drawn = {title: results for title, results in sections.items() if results[0].case.kind}
        for title, results in sections.items():
            if not (brief and title in drawn):
                blocks += [f"## {title}", self._times(results)]
        if problems := list(self._problems()):
            blocks += ["## Not timed", "\n".join(f"- {problem}" for problem in problems)]
        if caveats := list(self._caveats()):
            blocks += ["## Caveats", "\n".join(f"- {caveat}" for caveat in caveats)]
        for title, results in drawn.items():
            blocks += [f"## {title}: speed-ups by kind", _by_kind(results)]
        if self.verdicts:
            blocks += ["## Goals", self._goals()]
        return "\n\n".join(blocks)

    def _times(self, results: list[Result]) -> str:
        columns = list(dict.fromkeys(column for result in results for column in result.columns()))
        contested = any(result.fastest_peer() for result in results)
        ours = _our_columns(results)
        rows = [
            ["case", *columns, *(f"{'speed-up' if contested else 'workspace'}, {_short(c)}" for c in ours)]
        ]
        for result in results:
            unit = 1e-6 if self.is_gpu else result.seconds(columns[0])
            last = [_number(result.speedup(c)) if contested else _workspace(result, c) for c in ours]
            cells = [_cell(result, column, unit) for column in columns]
            label = result.case.name.partition(": ")[2] if result.case.kind else result.case.label
            rows.append([label, *cells, *last])
        return _table(rows)

    def _problems(self) -> Iterator[str]:
        yield from (f"{name}: {why}" for name, why in self.absent.items())
        for case, entries, skipped, _ in self.results:
            if skipped:
                yield f"{case.name}: {skipped}"
            for entry in entries:
                if entry.status != "ok":
                    yield f"{case.name}: {entry.column} ({entry.form}) {entry.status}, {entry.detail[:200]}"

    def _caveats(self) -> Iterator[str]:
        affected: dict[str, dict[str, None]] = {}
        for case, entries, *_ in self.results:
            for entry in entries:
                if entry.status == "ok" and entry.detail:
                    affected.setdefault(f"{entry.column}: {entry.detail}", {})[case.label] = None
        return (f"{caveat} for {'; '.join(labels)}" for caveat, labels in affected.items())

    def _goals(self) -> str:
        efforts = list(dict.fromkeys(verdict.effort for verdict in self.verdicts))
        goals: dict[str, dict[str, str]] = {}
        for goal, effort, figure, met, measured, cases in self.verdicts:
            share = f" ({measured} of {cases} cases timed)" if measured < cases else ""
            text = f"{figure}, {'met' if met else 'MISSED'}{share}" if measured else "not measured"
            goals.setdefault(goal, {})[effort] = text
        return _table([["goal", *efforts], *([goal, *cells.values()] for goal, cells in goals.items())])


def summary(result: Result) -> str:
    """The times of fftgc's first form, the fastest peer and a copy, and then each of fftgc's speed-ups."""
    ours, peer = result.columns("fftgc"), result.fastest_peer()
    if not ours:
        return result.skipped or "done"
    columns = {"fftgc": ours[0], **({peer: peer} if peer else {}), FLOOR: FLOOR}
    times = {name: seconds for name, column in columns.items() if (seconds := result.seconds(column))}
    words = (
        [", ".join(f"{name} {seconds * 1e6:.1f}" for name, seconds in times.items()) + " us"] if times else []
    )
    if peer:
        leads = (f"{lead:.2f}" if (lead := result.speedup(column)) else "-" for column in ours)
        words.append(f"speed-up {' '.join(leads)}")
    if fault := next((each for each in result.entries if each.role == "fftgc" and each.status != "ok"), None):
        words.append(f"{fault.column} {fault.status.upper()}, {fault.detail}")
    return "; ".join(words)


def _by_kind(results: Sequence[Result]) -> str:
    """The geometric mean and the worst speed-up of each of fftgc's columns."""
    kinds: dict[str, list[Result]] = {}
    for result in results:
        kinds.setdefault(result.case.kind, []).append(result)
    ours = _our_columns(results)
    rows = [
        ["kind", "cases", *(f"{_short(column)}: {word}" for column in ours for word in ("mean", "worst"))]
    ]
    for kind, group in [*kinds.items(), ("all", list(results))]:
        figures = [_number(figure) for column in ours for figure in mean_and_worst(group, column)]
        rows.append([kind, str(len(group)), *figures])
    return _table(rows)


def _our_columns(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(column for result in results for column in result.columns("fftgc")))


def _short(column: str) -> str:
    """One of fftgc's columns, without the library's name and the default effort."""
    name = column.removeprefix("fftgc ")
    return {"estimate": "plan", "measure": "plan, measure"}.get(name, name.removesuffix(", estimate"))


def _workspace(result: Result, column: str) -> str:
    nbytes = next((entry.workspace_bytes for entry in result.entries if entry.column == column), None)
    return "-" if nbytes is None else sizes.show(nbytes)


def _cell(result: Result, column: str, unit: float | None) -> str:
    if seconds := result.seconds(column):
        return _number(seconds / unit if unit else None)
    return next((entry.status for entry in result.entries if entry.column == column), "-")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table that is also aligned as plain text. The first row is the header."""
    widths = [max(3, *map(len, cells)) for cells in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = (
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in (rows[0], rule, *rows[1:])
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
