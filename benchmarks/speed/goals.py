"""Goals, and how results are judged against them."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fftgc.cli.bench.cases import Case
from fftgc.cli.bench.forms import PLAN, column
from fftgc.cli.bench.results import Result, Verdict

Results = Mapping[Case, Result]
Figure = Callable[[Results, Case, str], float | None]  # of a case and an effort; None if it was not timed


class Goal(NamedTuple):
    text: str
    cases: Sequence[Case]
    figure: Figure
    least: float = -math.inf
    most: float = math.inf
    mean: bool = False  # judge the geometric mean, and not the worst case
    style: str = "{:.2f}"
    shown: Figure | None = None  # printed in place of ``figure``, where that is an absolute time on a CPU
    median: bool = False  # judge that


def speedup(variant: str = PLAN, over: str | None = None, form: str | None = None) -> Figure:
    """How many times faster than a column, by default the fastest peer's. ``over`` may hold ``{effort}``."""

    def figure(results: Results, case: Case, effort: str) -> float | None:
        return results[case].speedup(column(variant, effort), over and over.format(effort=effort), form)

    return figure


def slowdown(variant: str, over: str, form: str | None = None) -> Figure:
    """fftgc's time over a column's."""

    def figure(results: Results, case: Case, effort: str) -> float | None:
        lead = speedup(variant, over, form)(results, case, effort)
        return lead and 1 / lead

    return figure


def extra_microseconds(variant: str, over: str, form: str | None = None) -> Figure:
    def figure(results: Results, case: Case, effort: str) -> float | None:
        ours = results[case].seconds(column(variant, effort))
        theirs = results[case].seconds(over.format(effort=effort), form)
        return (ours - theirs) * 1e6 if ours and theirs else None

    return figure


def share_of_allowance(variant: str, over: str, factor: float, seconds: float) -> Figure:
    """fftgc's time over what it is allowed: ``factor`` times a column's, and ``seconds`` more."""

    def figure(results: Results, case: Case, effort: str) -> float | None:
        ours, theirs = results[case].seconds(column(variant, effort)), results[case].seconds(over)
        return ours / (factor * theirs + seconds) if ours and theirs else None

    return figure


def first_call_seconds(results: Results, case: Case, effort: str) -> float | None:
    """Of the plan, with the planning. It includes the compiles only if the cache folder was empty."""
    entry = next((each for each in results[case].entries if each.column == column(PLAN, effort)), None)
    return entry and entry.first_call_seconds and entry.first_call_seconds + (entry.planning_seconds or 0)


def time_growth(smaller: Mapping[Case, Case]) -> Figure:
    """The growth in time from the smaller case, over the growth in n log n."""

    def figure(results: Results, case: Case, effort: str) -> float | None:
        costs = []
        for each in (case, smaller[case]):
            if each not in results or not (seconds := results[each].seconds(column(PLAN, effort))):
                return None
            costs.append(seconds / (each.size * math.log(each.length)))
        return costs[0] / costs[1]

    return figure


def scratch_growth(smaller: Mapping[Case, Case]) -> Figure:
    """The growth in workspace, over that in the length of one transform. Less than 1 MiB counts as 1 MiB."""

    def figure(results: Results, case: Case, effort: str) -> float | None:
        shares = []
        for each in (case, smaller[case]):
            entries = results[each].entries if each in results else []
            nbytes = next((e.workspace_bytes for e in entries if e.column == column(PLAN, effort)), None)
            if nbytes is None:
                return None
            shares.append(max(nbytes, 1 << 20) / each.length)
        return shares[0] / shares[1]

    return figure


def judge(goals: Sequence[Goal], results: Sequence[Result], efforts: Sequence[str]) -> list[Verdict]:
    by_case = {result.case: result for result in results}
    return [_verdict(goal, by_case, effort) for goal in goals for effort in efforts]


def _verdict(goal: Goal, results: Results, effort: str) -> Verdict:
    def combined(figure: Figure) -> tuple[float, int]:
        found = (figure(results, case, effort) for case in goal.cases if case in results)
        values = [value for value in found if value is not None]
        if not values:
            return math.nan, 0
        worst = min if math.isfinite(goal.least) else max
        summary = statistics.geometric_mean if goal.mean else statistics.median if goal.median else worst
        return summary(values), len(values)

    value, measured = combined(goal.figure)
    text = goal.style.format(combined(goal.shown)[0] if goal.shown else value) if measured else ""
    return Verdict(goal.text, effort, text, goal.least <= value <= goal.most, measured, len(goal.cases))
