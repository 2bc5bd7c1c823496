"""What every plan can do, whichever planner made it."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from catalog import CASES, Library, check_adjoint, matrix, parts

import fftgc
from support import assert_close, double, random

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
ONE_SHOTS = ["dct", "idct", "dst", "idst", "convolve", "stft"]


@every_case
def test_its_values_adjoint_and_inverse(target, case):
    plan = case.planned(target)
    assert type(plan) is fftgc.Plan and (plan.backend, plan.inplace) == (target.name, False)
    dense, y = matrix(case.wanted, plan.shape, plan.dtype), case.wanted(case.values(1))
    target.check(plan * target.put(case.values(1)), y)
    check_adjoint(target, plan)
    if not case.inverse:
        with pytest.raises(TypeError, match="no inverse"):
            _ = plan.inv
        return
    x = target.get(plan.inv * target.put(y))
    assert (x.shape, x.dtype) == (plan.shape, plan.dtype)
    assert_close(parts(x), np.linalg.pinv(dense, 1e-10) @ parts(y))


@every_case
def test_multiples_power_and_out_in_single_precision(target, case):
    plan, values = case.planned(target, single=True), case.values(1, single=True)
    x, wanted = target.put(values), case.wanted(double(values))
    assert (plan.output_shape, plan.output_dtype) == (wanted.shape, "fF"[np.iscomplexobj(wanted)])
    out = target.put(np.full(plan.output_shape, np.nan, plan.output_dtype))
    assert plan(x, out=out) is out
    target.check(out, wanted)
    factor = 2 - 1j if plan.dtype.kind == plan.output_dtype.kind == "c" else -2
    target.check((factor * plan) * x, factor * wanted)
    power = (plan * factor).power(x)
    assert power.dtype == np.float32
    target.check(power, abs(factor * wanted) ** 2)
    assert plan.power(x, out=power) is power
    target.check(power, abs(wanted) ** 2)
    np.testing.assert_array_equal(target.get(x), values)


@every_case
def test_a_pickle_gives_the_same_plan(target, case):
    plan = 3 * case.planned(target)
    for each in (plan, plan.H, *([plan.inv] if case.inverse else [])):
        x, twin = target.put(random(each.shape, each.dtype)), pickle.loads(pickle.dumps(each))
        assert each.__reduce__()[1][0]["version"] == 2
        assert repr(twin) == repr(each) and twin.descriptor is not each.descriptor
        target.check(twin * x, target.get(each * x))
    target.check(copy.deepcopy(each) * x, target.get(each * x))


@every_case
def test_it_is_a_linear_operator(target, case):
    plan = case.planned(target)
    operator, dense = plan.as_linear_operator(), matrix(case.wanted, plan.shape, plan.dtype)
    x, y = random(operator.shape[1], operator.dtype), random(operator.shape[0], operator.dtype, 1)
    assert_close(parts(operator @ x), dense @ parts(x))
    assert_close(parts(operator.H @ y), dense.T @ parts(y))


def test_its_descriptor_is_counted_and_shared(vendor):
    before, plans = vendor.stats(), [case.planned(vendor) for case in CASES.values()]
    for plan, case in zip(plans, CASES.values(), strict=True):
        plan.H * (plan * vendor.put(case.values()))
        assert plan.descriptor is plan.H.descriptor is (2 * plan).descriptor is not None
        assert not case.inverse or plan.inv.descriptor is plan.descriptor
        assert plan.workspace_bytes > 0
        assert plan.explain().startswith(f"{plan!r}\n  1. ")
    fftgc.memory.drain()
    now = vendor.stats()
    assert now.descriptors == before.descriptors + len(plans) and now.workspace_bytes > before.workspace_bytes
    for plan in plans:
        plan.close()
        with pytest.raises(ValueError, match="closed"):
            plan @ plan
    fftgc.memory.reclaim(vendor.device)
    after = vendor.stats()
    assert (after.descriptors, after.handles) == (before.descriptors, before.handles)


@every_case
def test_the_same_call_gives_the_same_bits(target, case):
    x = target.put(case.values(single=True))
    first = target.get(case.planned(target, single=True) * x)
    plan = case.planned(target, single=True)
    for _ in range(3):
        assert target.get(plan * x).tobytes() == first.tobytes()


@every_case
def test_a_refused_call_writes_nothing(target, case):
    plan, values = case.planned(target, single=True), case.values(single=True)
    x, good = target.put(values), np.full(plan.output_shape, 7, plan.output_dtype)
    plan * x
    for error, given, kept in [
        (ValueError, target.put(values[None]), good),
        (TypeError, target.put(double(values)), good),
        (ValueError, x, good[1:]),
        (TypeError, x, double(good)),
    ]:
        out = target.put(kept)
        with pytest.raises(error):
            plan(given, out=out)
        np.testing.assert_array_equal(target.get(out), kept)
    with pytest.raises(TypeError, match="dtype"):
        plan.power(x, out=target.put(good.astype(np.complex64)))


def damaged(state):
    """Every way to drop one entry or to give it another type, and some wrong values."""
    for name in state:
        yield {key: value for key, value in state.items() if key != name}
        yield {**state, name: object()}
    for i, (kind, fields) in enumerate(state["steps"]):
        changes = [("Unknown", fields), ("Square", {}), (kind, {**fields, "more": 1}), (kind,)]
        changes += [(kind, {**fields, name: "1"}) for name in fields]
        changes += [(kind, {**fields, name: 40}) for name in fields if name in ("axis", "type")]
        changes += [
            (kind, {**fields, name: dims}) for name in fields if name == "dims" for dims in [(40,), (0, 0)]
        ]
        for step in changes:
            yield {**state, "steps": [*state["steps"][:i], step, *state["steps"][i + 1 :]]}
    yield {**state, "operands": [*state["operands"], ((), "<f4", bytes(4))]}
    for shape, dtype, data in state["operands"][:1]:
        yield {**state, "operands": state["operands"][1:]}
        longer = (2, *shape), dtype, data * 2
        for operand in (shape, dtype, data[:-1]), (shape, "|O", data), (shape, None, data), longer:
            yield {**state, "operands": [operand, *state["operands"][1:]]}


@every_case
def test_a_damaged_pickle_is_refused(case):
    restore, (state,) = case.planned(Library(np.array)).__reduce__()
    for each in damaged(state):
        with pytest.raises(ValueError, match="damaged"):
            restore(each)
    with pytest.raises(ValueError, match="upgrade"):
        restore({**state, "version": 3})


@pytest.mark.parametrize("name", [*ONE_SHOTS, *(f"plan_{name}" for name in [*ONE_SHOTS, "multiply"])])
def test_the_common_options(name):
    function, x = getattr(fftgc, name), random((4, 64), np.float64)
    rest = {"convolve": [x[:1, :3]], "multiply": [x], "stft": [x[0, :8], 4]}.get(
        name.removeprefix("plan_"), []
    )
    assert name in fftgc.__all__
    assert ("out" in inspect.signature(function).parameters) == (name in ONE_SHOTS)

    def result(**options):
        made = function(x, *rest, **options)
        return made if name in ONE_SHOTS else made * x

    for options in {"threads": 1}, {"threads": 3}, {"effort": "measure"}, {"backend": "portable"}:
        assert_close(result(**options), result())
    for options in {"threads": 0}, {"effort": "patient"}, {"backend": "fftw"}:
        with pytest.raises(ValueError, match=next(iter(options))):
            function(x, *rest, **options)
    with pytest.raises(TypeError, match="never moves"):
        function(x, *rest, backend="cufft")
