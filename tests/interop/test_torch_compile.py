"""The custom operator: its rules, and models under torch.compile, torch.export and CUDA graphs."""

import io

import numpy as np
import pytest
from catalog import CASES, Library
from test_torch import check, put, torch  # noqa: F401

import fftgc
from fftgc import numpy_fft
from support import random, require, run_python

# ruff: noqa: F811

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def compiled(torch):
    """Compiles without a break, and lists the graphs in ``.graphs``."""
    torch.compiler.reset()

    def compile(function, backend="aot_eager", **options):
        def counting(graph, inputs):
            compile.graphs.append(graph)
            return torch._dynamo.lookup_backend(backend)(graph, inputs)

        return torch.compile(function, fullgraph=True, backend=counting, **options)

    compile.graphs = []
    return compile


def same(got, wanted):
    assert got.dtype == wanted.dtype
    check(got, wanted.numpy(force=True))


def same_with_gradients(torch, function, original, *arrays, parameters=()):
    arrays = [each.requires_grad_() for each in arrays]
    got, wanted = function(*arrays), original(*arrays)
    same(got, wanted)
    weights = torch.randn(got.shape, dtype=got.dtype, generator=torch.Generator().manual_seed(0))
    gradients = [torch.autograd.grad(y, [*arrays, *parameters], weights.to(y.device)) for y in (got, wanted)]
    for pair in zip(*gradients, strict=True):
        same(*pair)


def calls_of_the_operator(torch, function, *arrays):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, called, types, args=(), kwargs=None):
            if called is torch.ops.fftgc.transform.default:
                calls.append(args)
            return called(*args, **(kwargs or {}))

    calls = []
    with Noting():
        function(*arrays)
    return calls


@pytest.mark.parametrize("name", ["padded", "dct", "mri", "poisson", "convolve", "stft"])
def test_opcheck(torch, put, name):
    plan = CASES[name].planned(Library(put))
    function = plan.power if name == "padded" else plan
    ((x, arrays, *others),) = calls_of_the_operator(torch, function, put(CASES[name].values()))
    x, *arrays = (each.detach().requires_grad_(each.dtype != torch.bool) for each in (x, *arrays))
    torch.library.opcheck(torch.ops.fftgc.transform.default, (x, arrays, *others))


def test_the_operator_checks_its_arguments(torch, put):
    x = put(random((3, 4)))
    ((_, _, *others),) = calls_of_the_operator(torch, fftgc.plan_multiply(x, x), x)
    with pytest.raises(ValueError, match="array of shape"):
        torch.ops.fftgc.transform(x, [x[:2]], *others)
    with pytest.raises(ValueError, match="do not broadcast"):
        torch.ops.fftgc.transform(x[:2], [x], *others)
    with pytest.raises(TypeError, match="on meta"):
        torch.ops.fftgc.transform(x, [x.to("meta")], *others)
    with pytest.raises(ValueError, match="upgrade fftgc"):
        torch.ops.fftgc.transform(x, [x], '{"version": 2}', [], 1.0)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_plan_compiles(torch, compiled, put, case):
    plan = case.planned(Library(put))

    def function(x):
        y = 2 * plan * x
        return (plan.inv if case.inverse else plan.H).power(y.reshape(plan.output_shape))

    same_with_gradients(torch, compiled(function), function, put(case.values(1)))


def one_shots(x, w):
    from fftgc import scipy_fft, torch_fft

    n = x.shape[1]
    y = fftgc.irfft(fftgc.rfft(x, 1, n=2 * n, norm="ortho"), 2 * n, 1)[:, :n]
    y = fftgc.fft_(fftgc.fftshift(y, 1) * 1j, [1]).real + fftgc.dct(x, 1) + scipy_fft.idst(x, workers=1)
    y = numpy_fft.irfft(numpy_fft.fftshift(torch_fft.rfft(y, n=n + 2), -1), n) + torch_fft.hfft(x, n)
    return fftgc.stft(y, w[:4], 2).abs().sum(1)


def convolved(x, w):
    return fftgc.convolve(x, w, 1, mode="causal")


def planned_inside(x, w):
    low = fftgc.plan_rfft(x, 1, modes=8)
    spectrum = x.new_empty(low.output_shape) * 1j
    y = (low.inv @ fftgc.plan_multiply(spectrum, w) @ low) * x
    return y + fftgc.plan_convolve(x, kernel=w.detach(), dims=1, mode="same").H * x


@pytest.mark.parametrize("function", [one_shots, convolved, planned_inside])
def test_changing_batch_sizes(torch, compiled, put, function):
    require("scipy")
    fast = compiled(function)
    for rows in 2, 3, 7, 12, 5:
        same_with_gradients(
            torch, fast, function, put(random((rows, 12), float, rows)), put(random(5, float))
        )
    assert len(compiled.graphs) == 2  # for the first size, and then for any


def test_changing_lengths(torch, compiled, put):
    require("scipy")
    fast = compiled(one_shots, dynamic=True)
    for n in 12, 16, 26, 14:
        same_with_gradients(torch, fast, one_shots, put(random((3, n), float, n)), put(random(5, float)))
    assert len(compiled.graphs) == 1


@pytest.fixture
def model(torch, put):
    class Model(torch.nn.Module):
        """A learned filter in a plan, and a fixed one."""

        def __init__(self):
            super().__init__()
            x = put(random((3, 12), float))
            self.w = torch.nn.Parameter(put(random(7)))
            there = fftgc.plan_rfft(x, 1)
            self.plan = there.inv @ fftgc.plan_multiply(there * x, self.w) @ there
            self.fixed = fftgc.plan_filter(x, random(7, seed=1), 1)

        def forward(self, x):
            return self.fixed * (self.plan * x.sin()).tanh()

    return Model()


def test_inductor(torch, compiled, put):
    """It has no other operation, since Inductor takes a minute over its first kernel for the host."""

    def function(x):
        return fftgc.dct(fftgc.irfft(fftgc.rfft(x.T, 1, n=16, norm="ortho"), 16, 1), 1)

    fast = compiled(function, "inductor", dynamic=True)
    for rows in 4, 6, 9:
        same_with_gradients(torch, fast, function, put(random((12, rows), float, rows)))
    assert len(compiled.graphs) == 1


@pytest.mark.slow
def test_a_model_under_inductor(torch, compiled, put, model):
    def function(x, w):
        y = fftgc.irfft(2 * fftgc.rfft(convolved(x.T.cos(), w), 1, norm="ortho"), 12, 1)
        return model(y.sum(0).expand(3, 12))

    fast = compiled(function, "inductor", dynamic=True)
    for rows in 4, 6, 9:
        arrays = put(random((12, rows), float, rows)), put(random(5, float))
        same_with_gradients(torch, fast, function, *arrays, parameters=[model.w])
        with torch.no_grad():
            model.w *= 0.9


def test_a_graph_serves_equal_plans_and_no_others(torch, compiled, put):
    x = put(random((4, 4)))
    apply = compiled(lambda plan, x: plan * x)
    for seed in range(3):
        check(
            apply(fftgc.plan_multiply(x, put(random(4, seed=seed))), x), random(4, seed=seed) * random((4, 4))
        )
    assert len(compiled.graphs) == 1
    for plan in fftgc.plan_fft(x, 0), fftgc.plan_fft(x, 1), fftgc.plan_ifft(x, 1), 3 * fftgc.plan_fft(x, 1):
        same(apply(plan, x), plan * x)


def test_writes_under_compile(compiled, put):
    values = random((3, 8))
    x, out, plan = put(values), put(0 * values), fftgc.plan_ifft_(put(values), 0)

    def function(x, out):
        fftgc.fft(x, 1, out=out)
        plan * x
        fftgc.fftshift_(x, x, 1)

    compiled(function)(x, out)
    check(out, np.fft.fft(values))
    check(x, np.fft.fftshift(np.fft.ifft(values, axis=0), 1))


def test_a_plan_that_is_made_inside_describes_itself(torch, compiled, put):
    def function(x):
        plan = fftgc.plan_fft(x, (2, 0)).inv
        return (plan * x).sum(plan.dims), plan.dims, plan.device, plan.output_shape

    x = put(random((3, 4, 8)))
    (got, *facts), (wanted, *true_facts) = compiled(function)(x), function(x)
    same(got, wanted)
    assert facts == true_facts
    assert torch.compile(lambda x: fftgc.plan_fft(x).backend, backend="eager")(x) == fftgc.plan_fft(x).backend


def test_an_array_may_be_both_planned_for_and_multiplied_by(compiled, put):
    def function(x):
        held, copied = fftgc.plan_multiply(w=x, x=x), fftgc.plan_filter(response=x, x=x)
        return held * x, fftgc.plan_multiply(x, x) * x, copied * x

    values = random(8)
    wanted = values**2, values**2, np.fft.ifft(values * np.fft.fft(values))
    for pair in zip(compiled(function)(put(values)), wanted, strict=True):
        check(*pair)


def test_a_plan_from_inference_mode_can_be_trained_through(torch, compiled, put):
    x = put(random((4, 64), float))
    with torch.inference_mode():
        plan = fftgc.plan_filter(x, put(random(33)), 1)
    same_with_gradients(torch, compiled(lambda x: plan * x), plan, x)


def test_a_plan_keeps_the_dims_that_its_list_had(compiled, put):
    def function(x):
        dims = [0]
        plan = fftgc.plan_fft(x, dims)
        dims[0] = 1
        return plan * x

    values = random((4, 6))
    check(compiled(function)(put(values)), np.fft.fft(values, axis=0))


def test_a_complex_scale_at_changing_lengths(compiled, put):
    def function(x):
        back = fftgc.plan_ifft(x, 1)
        return (2j * back) * x + (2j * back.inv).inv * x + (back @ (1j * back.inv)) * x

    fast = compiled(function, dynamic=True)
    for n in 17, 12:
        values = random((3, n))
        check(fast(put(values)), 1.5j * np.fft.ifft(values) + 1j * values)


def test_a_plan_outlives_the_compiled_function_that_made_it(compiled, put):
    plans, values = {}, random((3, 8))

    def function(x):
        if "there" not in plans:
            plans["there"] = 2 * fftgc.plan_fft(x, 1)
        return plans["there"] * x

    fast = compiled(function)
    for _ in range(2):
        check(fast(put(values)), 2 * np.fft.fft(values))
    plan = plans["there"]
    assert plan.shape == (3, 8) and "fft" in plan.explain()
    check(plan.inv @ plan * put(values), values)
    check(plan * put(values), 2 * np.fft.fft(values))


def test_torch_func_under_compile(torch, compiled, put):
    per_row = torch.vmap(torch.func.grad(lambda x, w: fftgc.convolve(x, w).square().sum(), 1), (0, None))
    x, w = put(random((3, 8), float)), put(random(4, float))
    same(compiled(per_row)(x, w), per_row(x, w))


@pytest.mark.parametrize("strict", [False, True])
def test_export(torch, put, model, strict):
    program = torch.export.export(model, (put(random((3, 12), float)),), strict=strict)
    assert "fftgc.transform" in str(program.graph)
    x = put(random((3, 12), float, 1))
    for module in program.module(), program.run_decompositions().module():
        same_with_gradients(torch, module, model, x)
    same(torch.func.jacfwd(program.module())(x), torch.func.jacrev(model)(x))


def test_an_exported_program_loads_in_a_new_process(torch, put, tmp_path):
    require("scipy")

    class Model(torch.nn.Module):
        def forward(self, x, w):
            return one_shots(planned_inside(convolved(x, w), w), w)

    x, w = put(random((3, 12), float)), put(random(5, float))
    program = torch.export.export(Model(), (x, w), dynamic_shapes=({0: torch.export.Dim("rows")}, None))
    torch.export.save(program, tmp_path / "program.pt2")
    x = put(random((7, 12), float, 1))
    torch.save((x, w, Model()(x, w)), tmp_path / "data.pt")
    run_python(
        """
        import sys, warnings, fftgc, torch

        warnings.simplefilter("ignore")
        x, w, wanted = torch.load(sys.argv[1] + "/data.pt")
        torch.testing.assert_close(torch.export.load(sys.argv[1] + "/program.pt2").module()(x, w), wanted)
        """,
        tmp_path,
    )


def test_a_loaded_model_trains_its_own_parameter(torch, put, model):
    torch.save((model.w, model.plan, model.fixed), file := io.BytesIO())
    file.seek(0)
    w, plan, fixed = torch.load(file, weights_only=True)
    x = put(random((3, 12), float))
    for each in plan, model.plan:
        (fixed * (each * x)).square().sum().backward()
    same(w.grad, model.w.grad)
    same(torch.func.functionalize(fixed.H)(x), model.fixed.H * x)


@pytest.mark.parametrize("order", ["fftgc, torch", "torch, fftgc"])
def test_a_module_with_plans_loads_with_weights_only(torch, put, tmp_path, order):
    module = torch.nn.Identity()
    module.plans = [-2 * case.planned(Library(put)) for case in CASES.values()]
    module.plans += [
        1j * fftgc.plan_fft_(put(random(4))),
        fftgc.plan_multiply(put(random(0)), put(random(0))),
    ]
    arrays = [put(random(plan.shape, plan.dtype)) for plan in module.plans]
    results = [plan * x.clone() for plan, x in zip(module.plans, arrays, strict=True)]
    torch.save((module, arrays, results), tmp_path / "module.pt")
    run_python(
        f"""
        import sys, {order}

        with torch.serialization.safe_globals([torch.nn.Identity]):
            module, arrays, results = torch.load(sys.argv[1], weights_only=True)
        torch.testing.assert_close([plan * x for plan, x in zip(module.plans, arrays)], results)
        """,
        tmp_path / "module.pt",
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_meta_tensors(torch, put, case):
    meta = Library(lambda x: torch.tensor(np.array(x)).to("meta"))
    x, wanted = meta.put(case.values()).requires_grad_(), torch.tensor(case.wanted(case.values()))
    for plan in case.planned(meta), case.planned(Library(put)):
        y = plan * x
        assert (y.is_meta, y.shape, y.dtype) == (True, wanted.shape, wanted.dtype)
        assert torch.autograd.grad(y, x, y)[0].shape == x.shape


@pytest.fixture
def cuda(torch, put):
    if not put(0).is_cuda:
        pytest.skip("graphs are CUDA's")


def layer(x, w):
    """Its long transforms need work areas."""
    return fftgc.irfft(fftgc.rfft(convolved(x, w), 1, modes=600), 600, 1).square().sum()


def test_a_cuda_graph_of_both_passes(torch, put, cuda):
    x, w = (put(random(shape, float)).requires_grad_() for shape in [(3, 70000), (70000,)])

    def step():
        return torch.autograd.grad(layer(x, w), (x, w))

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        captured = step()
    for seed in 1, 2:
        x.detach().copy_(put(random(x.shape, float, seed)))
        graph.replay()
        for pair in zip(captured, step(), strict=True):
            same(*pair)
    del graph
    fftgc.memory.reclaim(x)


def test_inductors_cuda_graphs(torch, put, cuda):
    torch.compiler.reset()
    fast = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):  # it warms up, records and replays
        torch.compiler.cudagraph_mark_step_begin()
        x, w = put(random((3, 70000), float, seed)), put(random(70000, float))
        same_with_gradients(torch, fast, layer, x, w)
    torch.compiler.reset()
    fftgc.memory.reclaim(x)


def test_the_compiler_never_reads_the_planner(torch, compiled, monkeypatch):
    """It would go through memos that another thread may be changing."""
    read, builder = [], torch._dynamo.convert_frame._compile
    monkeypatch.setattr(
        torch._dynamo.convert_frame,
        "_compile",
        lambda code, *args, **options: read.append(code.co_name) or builder(code, *args, **options),
    )
    x = torch.ones(8)
    assert torch.compile(lambda x: fftgc.plan_fft(x).backend, backend="eager")(x) == fftgc.plan_fft(x).backend
    assert read and not {"template", "committed", "replayed"} & set(read)
