"""One-shots whose fused kernels get their number of rows at launch, on the emulator and on a GPU."""

import ctypes
import dataclasses
import logging
import shutil
from unittest import mock

import emulator
import fake_gpu
import numpy as np
import pytest
import scipy.fft
from interpreter import poisoned
from kernel_kinds import FUSED, SAMPLES, Sample, cosine, forward, joining, rules_for

import fake
import fftgc
from fftgc import contract, memory, numpy_fft, registry
from fftgc.arrays import adapt
from fftgc.errors import BackendError, FFTError
from fftgc.planner.schedule import schedule
from fftgc.run import octaves
from fftgc.run.batch_call import LEAST_REPEATS
from fftgc.run.halves import Halves
from fftgc.transform.maps import Table
from fftgc_cufft import ragged
from fftgc_cufft.calls import interpreted
from fftgc_cufft.fused import pipeline
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.rules import cufft_rules
from support import assert_close, double, missing, random, require

LARGE, SMALL = Chip(processors=1), Chip(processors=1, shared=8 << 10, threads=1024, cluster=1, cache=1 << 10)
PLANNED = 8


def on_emulator(found, chip, tables, backwards=False):
    """The function that runs a fused schedule, and its kernels."""
    if not shutil.which("c++"):
        missing("c++", "there is no such compiler")
    runs = found.launches()
    kernels = [pipeline.best_kernel(run, chip, k % 2 != backwards) for k, run in enumerate(runs)]

    def place(view):
        if isinstance(view.buffer, Table):
            return contract.TILE, tables[view.buffer].ctypes.data + view.offset
        return view.buffer, view.offset

    def start(function, blocks, threads, shared, stream, arguments):
        each, name = kernels[function // 2], ("fused", "clear")[function % 2]
        function = getattr(emulator.compiled(each.macros, each.source), name)
        assert function(ctypes.create_string_buffer(arguments), blocks, shared, len(arguments)) == 0

    with_grids = []
    for k, (run, each) in enumerate(zip(runs, kernels, strict=True)):
        functions = [2 * k, 2 * k + 1][: 1 + bool(run[0].pipeline)]
        with_grids += ragged.calls_of(run, each, functions, place)
    if not found.piece:
        return interpreted([call for call, _ in with_grids], start), kernels
    return ragged.in_pieces(found.piece, with_grids, lambda calls: interpreted(calls, start)), kernels


def check_rows(sample, chip, backwards, rules_for=rules_for):
    """Beyond the rows lie NaNs, which would spread if they were read, and must stay as they are."""
    problem, (transform, scale, function, *_) = sample.problem()._replace(ragged=True), sample.example
    found = schedule(problem, rules_for(chip), FUSED)
    assert found.piece
    tables = {table: table.values() for table in found.tables()}
    execute, kernels = on_emulator(found, chip, tables, backwards)
    x = random((2 * PLANNED, *problem.src.shape[1:]), problem.src.dtype)
    wanted, queue = function(double(x)), contract.Queue("cpu")
    counters = sum(run[0].pipeline.counter_bytes for run in found.launches() if run[0].pipeline)
    data = found.work_bytes - counters
    for rows in 1, 5, PLANNED, PLANNED + 3:
        src, dst, work = (
            poisoned(x.nbytes),
            poisoned(2 * transform.output.nbytes),
            poisoned(found.work_bytes + 64),
        )
        src.view(x.dtype).reshape(x.shape)[:rows] = x[:rows]
        before = src.copy()
        execute(src.ctypes.data, dst.ctypes.data, scale, (), work.ctypes.data, queue, rows)
        got = dst.view(transform.output.dtype).reshape(wanted.shape)
        assert_close(got[:rows], wanted[:rows])
        assert got[rows:].tobytes() == poisoned(got[rows:].nbytes).tobytes() and (src == before).all()
        assert (work != poisoned(work.size)).sum() - counters <= data * min(rows, PLANNED) // PLANNED
        assert (work[-64:] == poisoned(64)).all()
    return kernels


ONE_SHOTS = [
    *("centred power", "resized columns", "real planes", "large planes", "cubes", "rows of halves"),
    *("short real rows", "real columns", "real columns back", "few bins", "chirp", "cosine"),
]


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("name", ONE_SHOTS)
def test_a_kernel_takes_fewer_rows(name, backwards):
    check_rows(SAMPLES[name](PLANNED), LARGE, backwards)


@pytest.mark.parametrize("backwards", [False, True])
def test_several_passes_take_fewer_rows(backwards):
    for shape, dtype, dims in ((4096,), "F", (1,)), ((8192,), "d", (1,)), ((60, 130), "f", (1, 2)):
        assert len(check_rows(Sample(forward((PLANNED, *shape), dtype, dims)), SMALL, backwards)) > 1


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("shape", [(167,), (1019,), (3, 167), (167, 5)], ids=str)
def test_the_rows_that_share_a_large_factor_are_fewer_too(shape, backwards):
    axis = 1 + shape.index(max(shape))
    kernels = check_rows(Sample(forward((PLANNED, *shape), "F", (axis,))), SMALL, backwards)
    assert any(each.grid.repeats >= PLANNED for each in kernels)


@pytest.mark.parametrize(
    ("example", "cut"),
    [
        (forward((PLANNED, 60, 130), "f", (1, 2)), ((0,), False)),
        (forward((PLANNED, 2039), "F"), ((0,), False)),
        (cosine((PLANNED, 30, 40), "f", (1, 2)), ((0,), True)),
        (forward((PLANNED, 1 << 11, 48), "F"), ((0, 2), True)),
    ],
    ids=["planes", "chirp", "several rows in a slab", "across the rows"],
)
def test_a_pipeline_takes_fewer_rows(example, cut):
    (found,) = check_rows(Sample(example), SMALL._replace(cache=1 << 20), False, joining)
    assert (found.grid.pipeline.axes, found.grid.pipeline.width > 1) == cut


def test_only_passes_whose_slowest_lines_are_the_rows_take_fewer():
    def piece(example, rules, *strategy):
        return schedule(Sample(example).problem()._replace(ragged=True), rules, *strategy).piece

    assert piece(forward((PLANNED, 4096), "F"), rules_for(SMALL), FUSED)
    # Rows of one sample lie closer together than the parts of a divided line.
    assert not piece(forward((PLANNED, 1), "F", n=(4096,)), rules_for(SMALL), FUSED)
    assert not piece(forward((PLANNED, 64), "F", (0, 1)), rules_for(LARGE), FUSED)
    assert not piece(forward((PLANNED, 1000), "F"), cufft_rules())


def test_each_group_of_halves_lies_in_one_octave():
    """Or the way that an array takes would depend on the call before."""
    for row in 2, 64, 1009, 50_000, 1 << 20:
        seen = {}
        for rows in range(1, 20_000):
            if split := Halves.group_of((rows, row)):
                octave = octaves.Octave.group_of((rows, row))
                assert seen.setdefault(split, octave) == octave and octaves.is_for_octave((rows, row))
                assert octave is None or (rows < octave < 2 * rows and rows * row >= 1 << 19)


def test_round_numbers_of_rows_go_by_octaves_only_if_the_array_is_large():
    groups = [octaves.Octave.group_of((rows, 1024)) for rows in (511, 513, 4000, 4001, 16_000, 16_384)]
    assert groups == [None, 1024, None, 4096, 16_384, None]


class Program(fake.Program):
    def __init__(self, *args):
        super().__init__(*args)
        self.least = self.held = 1000

    def needs(self, found):
        return found.work_bytes, 0

    def commit(self):
        self.device.programs.append(self)
        self.device.enter("commit pieces" if self.schedules[0].piece else "commit")
        self.tables = {table: table.values() for table in self.tables}

    def bind(self, found):
        assert all(step.fusion for step in found.passes)
        return on_emulator(found, SMALL, self.tables)[0]


class Backend(fake.Backend):
    def __init__(self):
        super().__init__()
        fuser = type(rules_for(SMALL).fuser)(SMALL)
        fuser.is_worthwhile = lambda *args: True
        self.rules = dataclasses.replace(rules_for(SMALL), fuser=fuser, solvers=(Slow(),), at_once=None)

    def program(self, schedules, queue):
        return Program(schedules, queue, self)


class Slow(contract.Solver):
    name = "slow"

    def trips(self, core, workload):
        return 1e9


@pytest.fixture
def emulated(monkeypatch):
    """A device that runs every transform by its kernels, and takes even small arrays by octaves."""
    monkeypatch.setattr(fake_gpu.Adapter, "is_gpu_batch", lambda self, x: x.ndim > 1)
    monkeypatch.setattr(octaves, "LEAST_ELEMENTS", 1)
    monkeypatch.setattr(octaves.Octave, "group_of", staticmethod(octaves.Octave.group_of.__wrapped__))
    with (
        fake_gpu.fake_gpu() as gpu,
        mock.patch.dict(registry.BACKENDS, emulated=("fake", f"{__name__}:Backend")),
    ):
        yield gpu


def check_fft(rows, row=(64,), function=fftgc.fft):
    values = random((rows, *row), "F", rows)
    got = function(fake_gpu.Array(values.copy()), 1, backend="emulated")
    assert_close(got.values, np.fft.fft(double(values)))


@pytest.mark.parametrize("function", [fftgc.fft, fftgc.fft_], ids=["out of place", "in place"])
@pytest.mark.parametrize("row", [(64,), (4096,)], ids=str)
def test_an_octave_has_one_handle(emulated, function, row):
    for rows in [*range(9, 16), 5, 7, 17, 31, 11]:
        check_fft(rows, row, function)
    assert [call for call in emulated.calls if "commit" in call] == ["commit pieces"] * 3
    check_fft(16, row, function)
    assert emulated.calls.count("commit") == 1


@pytest.mark.parametrize("function", [fftgc.fft, fftgc.fft_], ids=["out of place", "in place"])
def test_rows_that_keep_coming_are_launched_by_the_compiled_call(emulated, monkeypatch, function):
    driver, in_python, launch = emulated.driver, [], octaves.Octave.launch

    def prepared(calls, start):
        (call,) = calls
        driver.argument_bytes = len(call.arguments)
        driver.kernels[call.function] = lambda arguments: start(*driver.log[-1][1:])
        return driver.launcher.prepare(calls)

    monkeypatch.setattr(f"{__name__}.interpreted", prepared)
    monkeypatch.setattr(Backend, "compile_gpu_call", fake_gpu.Backend.compile_gpu_call)
    monkeypatch.setattr(octaves.Octave, "launch", lambda *args: in_python.append(None) or launch(*args))
    for rows in 9, 13, 13:
        in_python.clear()
        for _ in range(LEAST_REPEATS + 3):
            check_fft(rows, function=function)
        assert len(in_python) <= LEAST_REPEATS
        memory.reclaim(emulated.name)


def test_out_is_written_and_nothing_beyond_it(emulated):
    values = random((16, 64), "F")
    for rows in 9, 13, 9:
        x, out = fake_gpu.Array(values.copy()), fake_gpu.Array(np.full_like(values, 7))
        part, wanted = x[:rows], np.fft.fft(double(values[:rows]))
        fftgc.fft(part, 1, out=out[:rows], backend="emulated")
        assert fftgc.fft(part, 1, out=part, backend="emulated") is part
        for got, rest in (out.values, 7), (x.values, values[rows:]):
            assert_close(got[:rows], wanted)
            assert (got[rows:] == rest).all()
    assert "commit" not in emulated.calls


def test_a_large_work_area_is_used_in_pieces(emulated):
    emulated.slab_bytes = 3 * 4096 * 8
    for rows in 17, 20, 31:
        check_fft(rows, (4096,), fftgc.fft_)
    ((found,),) = [program.schedules for program in emulated.programs]
    assert found.piece.rows == 4 and 0 < found.work_bytes <= 2 * emulated.slab_bytes


def test_under_a_low_limit_an_array_is_planned_as_it_is(emulated):
    check_fft(30, (4096,), fftgc.fft_)
    with memory.limit(30 * 4096 * 8, emulated.name):
        check_fft(30, (4096,), fftgc.fft_)
    assert emulated.calls.count("commit pieces") == 1 and "commit" in emulated.calls


@pytest.mark.parametrize("function", [fftgc.fft, fftgc.fft_], ids=["out of place", "in place"])
def test_a_refusal_is_remembered_and_the_array_is_planned_as_it_is(emulated, function):
    emulated.fail("commit pieces", BackendError("nvrtcCompileProgram", 6), times=100)
    for rows in 9, 10, 9:
        check_fft(rows, function=function)
    emulated.driver.captured.add(0)
    check_fft(9, function=function)
    emulated.driver.captured.clear()
    assert (emulated.calls.count("commit pieces"), emulated.calls.count("commit")) == (1, 2)


def test_a_launch_that_fails_is_not_repeated(emulated, monkeypatch):
    check_fft(9, function=fftgc.fft_)
    monkeypatch.setattr(emulator, "compiled", mock.Mock(side_effect=BackendError("cuLaunchKernel", 1)))
    memory.reclaim(emulated.name)
    with pytest.raises(BackendError):
        check_fft(9, function=fftgc.fft_)
    assert emulator.compiled.call_count == 1


def test_a_capture_takes_any_rows_of_an_octave_that_has_run(emulated):
    check_fft(9, (4096,), fftgc.fft_)
    emulated.driver.captured.add(0)
    check_fft(13, (4096,), fftgc.fft_)
    with pytest.raises(FFTError, match="Plan first"):
        check_fft(17, (4096,), fftgc.fft_)
    emulated.driver.captured.clear()


# On a GPU. Each is a call, its reference, a row, its dtype, and the power of two that ends the octave.
ON_GPU = {
    "rows": (numpy_fft.ifft, np.fft.ifft, (1000,), "F", 8192),
    "chirp": (numpy_fft.fft, np.fft.fft, (1019,), "D", 2048),
    "real chirp": (numpy_fft.rfft, np.fft.rfft, (1019,), "f", 2048),
    "long chirp": (numpy_fft.fft, np.fft.fft, (500_009,), "F", 8),
    "long lines": (numpy_fft.fft, np.fft.fft, (1 << 19,), "F", 16),
    "planes": (numpy_fft.irfft2, np.fft.irfft2, (128, 65), "F", 512),
    "columns": (
        lambda x, **out: fftgc.fft(x, 1, **out),
        lambda x: np.fft.fft(x, axis=1),
        (256, 48),
        "F",
        256,
    ),
    "cosine": (lambda x, **out: fftgc.dct(x, -1, **out), scipy.fft.dct, (512,), "f", 8192),
}
IN_PLACE = [(2047, 1009), (15, 1 << 19)]


def test_the_examples_for_a_gpu_go_by_octaves(emulated, monkeypatch):
    monkeypatch.setattr(octaves, "LEAST_ELEMENTS", 1 << 19)
    monkeypatch.setattr("fftgc.run.operation.default_backend", lambda kind: mock.Mock(rules=cufft_rules()))
    monkeypatch.setattr(octaves.Octave, "launch", lambda *args: "launched")
    for call, _, row, dtype, most in ON_GPU.values():
        assert call(fake_gpu.Array(np.empty((most - 1, *row), dtype))) == "launched"
    for shape in IN_PLACE:
        assert fftgc.fft_(fake_gpu.Array(np.empty(shape, "F")), 1) == "launched"


@pytest.fixture(params=["cupy", "torch"])
def put(request, gpu):
    return gpu.put if request.param == "cupy" else lambda x: require("torch").tensor(x, device="cuda")


def get(x):
    return adapt(x)[0].to_host(x)


@pytest.mark.parametrize("name", ON_GPU)
def test_on_a_gpu_an_octave_has_one_handle(gpu, put, name):
    call, reference, row, dtype, most = ON_GPU[name]
    values = random((most - 1, *row), dtype)
    x, wanted, commits = put(values), reference(double(values)), gpu.stats().commits
    for rows in most // 2 + 1, most - 1, most - 3:
        result = get(call(x[:rows]))
        assert_close(result, wanted[:rows])
        out = put(np.full((rows + 1, *result.shape[1:]), 7, result.dtype))
        call(x[:rows], out=out[:rows])
        assert np.array_equal(get(out[:rows]), result) and (get(out[rows:]) == 7).all()
    assert gpu.stats().commits == commits + 1 and np.array_equal(get(x), values)


@pytest.mark.parametrize("shape", [(2047, 1000), (37, 64)], ids=["octave", "halves"])
def test_on_a_gpu_rows_that_keep_coming_give_the_same_bits(put, shape):
    values = random(shape, "F")
    x = put(values)
    first = get(numpy_fft.ifft(x))
    assert_close(first, np.fft.ifft(double(values)))
    for _ in range(LEAST_REPEATS + 1):
        numpy_fft.ifft(x)
    assert np.array_equal(get(numpy_fft.ifft(2 * x)), 2 * first)


@pytest.mark.parametrize("shape", IN_PLACE, ids=str)
def test_on_a_gpu_in_place(gpu, put, shape):
    values = random(shape, "F")
    wanted, commits = np.fft.fft(double(values)), gpu.stats().commits
    for rows in shape[0] - 2, shape[0] - 4:
        x = put(values)
        fftgc.fft_(x[:rows], 1)
        assert_close(get(x[:rows]), wanted[:rows])
        assert np.array_equal(get(x[rows:]), values[rows:])
    assert gpu.stats().commits == commits + 1


def test_on_a_gpu_the_estimate_holds_and_a_low_limit_is_kept(gpu):
    values = random((9, 500_009), "F")
    x, wanted = gpu.put(values), np.fft.fft(double(values))
    estimate = memory.estimate(x, 1)
    gpu.check(fftgc.fft(x, 1), wanted)
    assert estimate >= 16 * 2 * 500_009 * 8 and gpu.stats().workspace_bytes <= estimate
    with memory.limit("64MiB", x):
        gpu.check(fftgc.fft(x, 1), wanted)


def test_on_a_gpu_a_graph_keeps_its_own_number_of_rows(gpu):
    values = random((7, 500_009), "F")
    x, stream = gpu.put(0 * values), gpu.xp.cuda.Stream()
    with stream:
        out = fftgc.fft(x, 1)
        stream.begin_capture()
        fftgc.fft(x[:5], 1, out=out[:5])
        graph = stream.end_capture()
        fftgc.fft(x[:6], 1)
        x.set(values)
        graph.launch()
        gpu.check(out[:5], np.fft.fft(double(values[:5])))
        assert not out[5:].any()
    del graph
    memory.reclaim(x)


def test_on_a_gpu_a_refused_compile_falls_back_to_cufft_once(gpu, monkeypatch, caplog):
    def spoiled(*args, best_kernel=pipeline.best_kernel):
        found = best_kernel(*args)
        return found._replace(source=found.source + "\n#error spoiled on purpose\n")

    monkeypatch.setattr(pipeline, "best_kernel", spoiled)
    values = random((1101, 1013), "F")
    with caplog.at_level(logging.WARNING, "fftgc"):
        gpu.check(fftgc.fft(gpu.put(values), 1), np.fft.fft(double(values)))
        assert "spoiled on purpose" in caplog.text
        caplog.clear()
        gpu.check(fftgc.fft(gpu.put(values), 1), np.fft.fft(double(values)))
        assert not caplog.text
