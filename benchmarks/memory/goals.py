"""What fftgc promises under pressure, checked against its results."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.memory.libraries import OURS, UNCOUNTED
from benchmarks.memory.scenarios import LIMIT, PLANS, SCENARIOS, MiB
from benchmarks.memory.worker import Result

LEVEL = LIMIT // 16  # two peaks this close are the same: it is about three plans, or two results
RESULT_BYTES = 16 * 112_000  # of the longest awkward length


class Goal(NamedTuple):
    text: str
    met: bool
    measured: str


def check(device: str, results: list[Result]) -> list[Goal]:
    """A goal whose scenarios were not run is left out."""
    ran = [result for result in results if result.library == OURS and result.outcome != "skipped"]
    unfinished = [f"{result.scenario} ({result.outcome})" for result in ran if result.outcome != "done"]
    measured = {result.scenario: result for result in ran if result.outcome != "failed"}
    finished = [Goal("Every scenario finishes", not unfinished, ", ".join(unfinished) or f"all {len(ran)}")]
    return [*finished, *_of_all(measured), *_of_one(measured), *_beside_peers(device, results)] if ran else []


def _at_most(text: str, most: float, form: str, values: dict[str, float]) -> Iterator[Goal]:
    if values:
        worst = max(values, key=lambda name: values[name])
        yield Goal(text, values[worst] <= most, f"{form.format(values[worst])} ({worst})")


def _of_all(results: dict[str, Result]) -> Iterator[Goal]:
    runs = {name: result for name, result in results.items() if name in SCENARIOS}
    yield from _at_most(
        "Counted workspace never passes the limit",
        1,
        "{:.2f} of it",
        {name: run.figures["peak_workspace_bytes"] / run.figures["limit"] for name, run in runs.items()},
    )
    yield from _at_most(
        "On one thread, real memory grows by at most 1.25 times the limit",
        1.25,
        "{:.2f} times",
        {name: run.peak / LIMIT for name, run in runs.items() if SCENARIOS[name].threads == 1},
    )
    yield from _at_most(
        f"Ten times the iterations takes no more memory, to {LEVEL // MiB} MiB",
        LEVEL / MiB,
        "{:.0f} MiB more",
        {
            name: (max(run.system) - max(run.system[: max(1, len(run.system) // 10)])) / MiB
            for name, run in runs.items()
            if SCENARIOS[name].steady
        },
    )
    yield from _at_most(
        "No handles are left after reclaim()",
        0,
        "{:.0f}",
        {name: run.figures["handles_left"] for name, run in runs.items()},
    )


def _beside_peers(device: str, results: list[Result]) -> Iterator[Goal]:
    runs = [run for run in results if run.scenario == "crowded" and run.system and run.library != UNCOUNTED]
    ours, peers = [run for run in runs if run.library == OURS], [run for run in runs if run.library != OURS]
    if device == "cuda" and ours and peers:
        median = ours[0].median_seconds / min(run.median_seconds for run in peers)
        mean = ours[0].mean_seconds / min(run.mean_seconds for run in peers)
        text = "With live plans and results in old cycles, an iteration takes under 3 times a peer's"
        yield Goal(text, median < 3, f"{median:.1f} times at the median, {mean:.1f} at the mean")


def _of_one(results: dict[str, Result]) -> Iterator[Goal]:
    if run := results.get("idle"):
        left = run.figures["handles_left"]
        memory = f"{left:.0f}; {run.peak / MiB:.0f} MiB fell to {run.left / MiB:.0f}"
        yield Goal("No handles are left after the idle time", left == 0, memory)
    if run := results.get("live"):
        times = PLANS * run.figures["mean_plan_bytes"] / LIMIT
        yield Goal("The live plans add up to 20 times the limit", times >= 20, f"{times:.0f} times")
    if run := results.get("waiters"):
        times = (run.peak - SCENARIOS["waiters"].threads * RESULT_BYTES) / LIMIT
        text = "With 32 threads, real memory grows by at most 1.25 times the limit and their results"
        yield Goal(text, times <= 1.25, f"{times:.2f} times")
    if run := results.get("heap"):
        share = run.figures["collection_seconds"] / run.seconds
        text = "With 5 million objects, collections take at most 5% of the time"
        yield Goal(text, share <= 0.05, f"{share:.1%}, in {run.figures['collections']:.0f} collections")
    if run := results.get("rotation"):
        count = run.figures["collections"]
        yield Goal("There are no collections below 40% of the limit", count == 0, f"{count:.0f}")
    if run := results.get("plan-cost"):
        micros = run.median_seconds * 1e6
        yield Goal("Making and dropping a cached plan costs at most 15 us", micros <= 15, f"{micros:.1f} us")
