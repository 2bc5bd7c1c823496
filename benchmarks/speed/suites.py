"""The cases and the goals of each kind of device. A goal over several cases shows the worst, or the mean."""

import functools
from collections.abc import Iterable, Sequence

from benchmarks.speed import drawn, goals, jobs
from benchmarks.speed.goals import Goal, extra_microseconds, first_call_seconds, slowdown, speedup
from benchmarks.speed.lineups import LINEUPS, ONE_THREAD
from benchmarks.speed.vendors import BARE
from fftgc.cli.bench.cases import Case, Task, case
from fftgc.cli.bench.cuda_peers import CUPY_PLAN
from fftgc.cli.bench.forms import DROP_IN, DROP_IN_ON_TORCH, ONE_SHOT, PLAN, PRODUCT, column
from fftgc.cli.bench.host_peers import NEW_ARRAY
from fftgc.cli.bench.suite import EFFORTS, Suite
from fftgc.devices.threads import default_threads

LOOP = case("in place", (8, 32000, 64), 1)
CASES = 40  # plain transforms in a run, unless another number is asked for

# The fewest and the most elements of a drawn array.
GPU_SIZES, _HOST_SIZES = (1 << 22, 1 << 25), (40_000, 1 << 21)
_DRAWN_NOTES = [
    "In the plain transforms, a plan writes into `out=`, while the one-shot and `numpy_fft` allocate their\n"
    "result. Each is compared with the fastest peer in its fastest form, which may be a plan that does not.",
    "In the jobs, fftgc runs one plan with `out=`. The peers keep their kernels' spectra, phase factors and\n"
    "zero-padded buffers between calls, and may return a view. The copy moves the inputs and result once.",
]


def full(kind: str, threads: Sequence[int] | None, seed: int = 0, count: int = CASES) -> Suite:
    if kind == "cpu":
        threads = threads or sorted({1, default_threads()})
        cases, aims = _host(threads)
        for each in threads:
            more_cases, more_aims = _drawn_on_host(seed, count, each)
            cases, aims = cases + more_cases, aims + more_aims
    else:
        cases, aims = _cuda(seed, count) if kind == "cuda" else _sycl()
    cases += [each for goal in aims for each in goal.cases]
    return Suite(
        list(dict.fromkeys(cases)),
        LINEUPS,
        functools.partial(goals.judge, aims),
        jobs.SETUPS,
        efforts=EFFORTS[:1] if kind == "cuda" else EFFORTS,
        notes=[] if kind == "sycl" else _DRAWN_NOTES,
    )


def _mean_and_worst(text: str, cases: Sequence[Case], variant: str, mean: float, worst: float) -> list[Goal]:
    return [
        Goal(f"{text}: mean speed-up >= {mean}", cases, speedup(variant), mean, mean=True),
        Goal(f"{text}: every speed-up >= {worst}", cases, speedup(variant), worst),
    ]


def _as(task: Task, cases: Iterable[Case]) -> list[Case]:
    return [each._replace(task=task) for each in cases]


def _loop_goals(loop: Case, suffix: str = "") -> list[Goal]:
    return [
        Goal(f"in-place loop, {variant}{suffix}: speed-up >= 1.5", [loop], speedup(variant), 1.5)
        for variant in (ONE_SHOT, PLAN)
    ]


def _vendor_goal(cases: Iterable[Case]) -> Goal:
    large = [each._replace(contest="vendor") for each in cases]
    return Goal(
        "large `p(x, out=y)`: time over the bare call's <= 1.05", large, slowdown(PLAN, BARE), most=1.05
    )


def _kernel_goal(cases: Iterable[Case]) -> Goal:
    """One case for each kind of shape that the rules give to a kernel."""
    kinds = [each._replace(contest="kernels") for each in cases]
    return Goal("own kernels: every speed-up over the best vendor route >= 1.3", kinds, speedup(), 1.3)


def _cuda(seed: int, count: int) -> tuple[list[Case], list[Goal]]:
    plain, whole = (draw(seed, count, GPU_SIZES) for draw in (drawn.transforms, drawn.whole_jobs))
    small = [case(task, (1024,), contest="calls") for task in ("forward", "inverse")]
    row_filters = [case("filter", ((1 << 25) >> power, 1 << power), 1) for power in range(6, 13)]
    aims = []
    for variant in (PLAN, ONE_SHOT, DROP_IN, DROP_IN_ON_TORCH):
        aims += _mean_and_worst(f"plain, {variant}", plain, variant, 1.3, 0.95)
    return [], [
        *aims,
        *_mean_and_worst("jobs", whole, PLAN, 4, 1.5),
        Goal("first call, in seconds: median <= 1", plain + whole, first_call_seconds, most=1, median=True),
        Goal("first call, in seconds: every one <= 3", plain + whole, first_call_seconds, most=3),
        Goal(
            "DCTs: every speed-up over VkFFT >= 1",
            drawn.cosines(seed, count, GPU_SIZES),
            speedup(PLAN, "VkFFT"),
            1,
        ),
        Goal(
            "`p(x, out=y)` at 1024, either direction: speed-up over CuPy's plan object >= 1",
            small,
            speedup(PLAN, "CuPy", CUPY_PLAN),
            1,
        ),
        Goal("`p * x` at 1024: speed-up over torch >= 1", small[:1], speedup(PRODUCT, "torch"), 1),
        *_loop_goals(LOOP),
        Goal("filter on rows of 64 to 4096: every speed-up >= 3", row_filters, speedup(), 3),
    ]


def _drawn_on_host(seed: int, count: int, threads: int) -> tuple[list[Case], list[Goal]]:
    plain, whole, cosines = (
        [each._replace(threads=threads) for each in draw(seed, count, _HOST_SIZES)]
        for draw in (drawn.transforms, drawn.whole_jobs, drawn.cosines)
    )
    suffix = f", {threads} thread{'s' * (threads > 1)}"
    large = [each for each in plain if each.size >= 40000]
    small = [each for each in plain if each.size < 40000]
    mean, worst = {1: (1.7, 0.95), 2: (1.4, 0.9)}.get(threads, (1.25, 0.85))
    return plain, [
        *_mean_and_worst(f"plain, from 40000 elements{suffix}", large, PLAN, mean, worst),
        Goal(
            f"plain, under 40000 elements{suffix}: within 0.4 us of 1.2 times pyFFTW's",
            small,
            goals.share_of_allowance(PLAN, "pyFFTW", 1.2, 0.4e-6),
            most=1,
            style="{:.2f} of that",
        ),
        Goal(f"jobs{suffix}: mean speed-up >= 2.5", whole, speedup(), 2.5, mean=True),
        Goal(
            f"DCTs{suffix}: mean speed-up over ducc0 >= 1.5", cosines, speedup(PLAN, "ducc0"), 1.5, mean=True
        ),
    ]


def _host(threads: Sequence[int]) -> tuple[list[Case], list[Goal]]:
    doubles = [(64,), (1024,), (65536,), (10007,), (256, 256), (128, 128, 128)]
    line, rows, square = (
        case("forward", (1 << 22,)),
        case("forward", (4096, 1024), 1),
        case("forward", (2048, 2048)),
    )
    batches = [
        rows,
        case("forward", (1024, 4096), 0),
        case("forward", (8, 32000, 64), 1),
        case("forward", (1000000, 7, 7), 1),
    ]
    complexes = [*(case("forward", shape, None, "complex128") for shape in doubles), line, *batches, square]
    reals = [case("forward", (2048, 2048), None, "float32"), case("forward", (4096, 1000), 1, "float32")]
    main = [*complexes, *reals, *_as("inverse", reals), *_as("round trip", [*complexes, *reals])]
    filters = [case("filter", ((1 << 22) // n, n), 1) for n in (64, 256, 1024, 4096)]
    other_filters = [case("filter", (4096, 1000), 1, "float32"), case("filter", (2048, 2048))]

    cases, aims = [], []
    for count in threads:
        suffix = f", {count} thread{'s' * (count > 1)}"
        timed, row_filters, others = (
            [each._replace(threads=count) for each in group] for group in (main, filters, other_filters)
        )
        cases += [*timed, *others]
        large, long = ([each for each in timed if each.size >= size] for size in (65536, 10007))
        aims += [
            Goal(f"from 65536 elements{suffix}: mean speed-up >= 1.3", large, speedup(), 1.3, mean=True),
            Goal(f"from 10007 elements{suffix}: every speed-up >= 0.9", long, speedup(), 0.9),
            *_loop_goals(LOOP._replace(threads=count), suffix),
            Goal(f"filter on rows{suffix}: every speed-up >= 1.5", row_filters, speedup(), 1.5),
        ]
    aims += _call_goals()
    kernels = [
        *_as("inverse", [case("forward", (10000,)), *complexes[2:], *reals]),
        *filters[::2],
        other_filters[0],
    ]
    aims.append(_kernel_goal(each._replace(threads=min(threads)) for each in kernels))
    if max(threads) > 1:
        aims += _scaling_goals(batches, [each for each in complexes if each.size <= 65536])
    aims.append(_vendor_goal(each._replace(threads=n) for each in (rows, line, square) for n in threads))
    smaller = {
        base._replace(shape=shape, threads=max(threads), contest="growth"): base._replace(
            threads=max(threads), contest="growth"
        )
        for base, shape in [
            (case("forward", (65536,), None, "complex128"), (655360,)),
            (case("forward", (10007,), None, "complex128"), (100003,)),
            (line, (10 << 22,)),
            (rows, (40960, 1024)),
            (batches[1], (1024, 40960)),
            (batches[2], (80, 32000, 64)),
        ]
    }
    larger = list(smaller)
    aims += [
        Goal("ten times the size: time grows <= 2 times n log n", larger, goals.time_growth(smaller), most=2),
        Goal(
            "ten times the size: workspace grows <= 2 times one transform's length",
            larger,
            goals.scratch_growth(smaller),
            most=2,
        ),
    ]
    return [*cases, *smaller.values()], aims


def _call_goals() -> list[Goal]:
    tiny = [case("forward", (64,), None, "complex128", contest="calls")]
    rivals = {"`mkl_fft.fft(x)`": ("mkl_fft", NEW_ARRAY), "`p * x`": (column(PRODUCT, "{effort}"), None)}
    return [
        Goal(
            "`p * x` at 64: speed-up over `mkl_fft.fft(x)` >= 1",
            tiny,
            speedup(PRODUCT, "mkl_fft", NEW_ARRAY),
            1,
        ),
        *(
            Goal(
                f"`fft(x)` at 64: within 1 us of {name}",
                tiny,
                extra_microseconds(ONE_SHOT, *rival),
                most=1,
                style="{:.2f} of its time",
                shown=slowdown(ONE_SHOT, *rival),
            )
            for name, rival in rivals.items()
        ),
    ]


def _scaling_goals(large: Sequence[Case], small: Sequence[Case]) -> list[Goal]:
    large, small = (
        [each._replace(threads=2, contest="scaling") for each in group] for group in (large, small)
    )
    gain = speedup(PLAN, column(ONE_THREAD, "{effort}"))
    return [
        Goal("two threads over one, large batches: every speed-up >= 1.7", large, gain, 1.7),
        Goal("two threads over one, small arrays: no slower, within 3% for noise", small, gain, 0.97),
    ]


def _sycl() -> tuple[list[Case], list[Goal]]:
    main = [
        case("forward", (256, 256)),
        case("forward", (4096, 1024), 1),
        case("forward", (1024, 4096), 0),
        case("forward", (4096, 1000), 1, "float32"),
    ]
    small = [case("forward", (8, 64), along, contest="calls") for along in (1, None)]
    return [*main, *_as("round trip", main), case("filter", (4096, 1024), 1), LOOP], [
        Goal(f"{call} at (8, 64): speed-up over dpnp.fft >= 3", small, speedup(variant), 3)
        for variant, call in ((PRODUCT, "`p * x`"), (ONE_SHOT, "`fft(x)`"))
    ]
