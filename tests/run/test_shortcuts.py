"""The compiled ways from a plan or a one-shot to its bound call behave as the Python ones do."""

import gc
import inspect
import sys
import warnings
import weakref

import numpy as np
import pytest

import fftgc
from fftgc import numpy_fft
from fftgc.compiled import shortcuts
from fftgc.run.operation import NEWEST
from fftgc.run.shortcuts import recalling
from support import assert_close, missing, random, require, run_python

X = random((4, 8))


@pytest.fixture
def compiled():
    if shortcuts is None:
        missing("shortcuts", "the module is not built")


def frames(call):
    """The Python functions that a call runs, once it is warm."""
    call(), call()
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return names[1:]


def test_usual_calls_run_no_python_of_their_own(compiled):
    """In a new process, since other tests patch ``Plan.__call__``, which ends the shortcut for good."""
    require("native")
    run_python(f"import runpy; runpy.run_path({__file__!r})['check_usual_calls']()")


def check_usual_calls():
    p, y, real = fftgc.plan_fft(X), np.empty_like(X), X.real.copy()
    for call in lambda: p(X), lambda: p(X, y), lambda: p(X, out=y), lambda: p * X:
        assert frames(call) == []
    assert "once" not in frames(lambda: fftgc.fft(X, (1, 0), n=[8, 8]))
    assert frames(lambda: fftgc.ifft(X, (1, 0), norm="ortho", out=y)) == ["ifft"]
    assert frames(lambda: numpy_fft.fft(X)) == ["fft"]
    assert frames(lambda: numpy_fft.rfftn(real, [4, 6], (0, 1))) == ["rfftn"]


def test_usual_calls_on_tensors_run_no_python_either(compiled):
    require("native"), require("torch")
    run_python(f"import runpy; runpy.run_path({__file__!r})['check_usual_tensors']()")


def check_usual_tensors():
    import torch

    x, y, w = (torch.tensor(X) for _ in range(3))
    p, learned = fftgc.plan_fft(x), torch.nn.Parameter(x)
    for factor in w, w[0], X:
        product = p @ fftgc.plan_multiply(x, factor)
        assert frames(lambda product=product: product(x)) == []
        assert_close(product(x).numpy(), np.fft.fft2(X * np.asarray(factor)))
    assert frames(lambda: p(x)) == []
    assert "carefully" not in frames(lambda: p(x, y))
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert frames(lambda: p(learned)) == []
    with torch.autocast("cpu"):
        assert frames(lambda: p(x)) == []
    assert frames(lambda: p(learned)) == []  # it is left to torch.fft
    own = fftgc.plan_fft(x, backend="native")
    assert frames(lambda: own(learned)) == ["forward", "_as_output"]


def test_a_warm_call_on_tensors_checks_its_operand_and_its_out():
    torch = require("torch")
    x, y, w = (torch.tensor(X) for _ in range(3))
    product = fftgc.plan_multiply(x, w)
    for _ in range(3):
        version = y._version
        assert_close(product(x, y).numpy(), X * X)
        assert y._version > version
    with torch.inference_mode():
        frozen = torch.empty_like(x)
    with pytest.raises(ValueError, match="inference"):
        product(x, frozen)
    assert_close(product(x, w).numpy(), X * X)
    assert product(x).grad_fn is None
    w.requires_grad_()
    assert product(x).grad_fn is not None
    w.requires_grad_(False).unsqueeze_(0)
    with pytest.raises(ValueError, match="now has shape"):
        product(x)


def test_every_way_to_call_a_plan():
    p, y, wanted = fftgc.plan_fft(X), np.empty_like(X), np.fft.fft2(X)
    for _ in range(2):
        for result in p(x=X), p(out=y, x=X), p(X, None), p(*[X], **{"".join("out"): y}), p.__call__(X), p @ X:
            assert_close(result, wanted)
        assert_close((p * 2) * X, 2 * wanted)
        assert_close((np.float32(2) * p * p.inv)(X), 2 * X)
        for wrong in p, lambda: p(X, y, y), lambda: p(X, output=y), lambda: p(X, y, out=y), lambda: X * p:
            with pytest.raises(TypeError):
                wrong()
    assert list(inspect.signature(p).parameters) == ["x", "out"]
    p.close()
    for closed in lambda: p(X), lambda: p * X:
        with pytest.raises(ValueError, match="closed"):
            closed()


def test_a_plan_in_place_takes_no_other_out():
    x, p = X.copy(), fftgc.plan_fft_(X)
    assert p(x) is x and p * x is x and p(x, out=x) is x
    with pytest.raises(ValueError, match="no other out"):
        p(x, out=X.copy())


def test_a_replaced_method_is_obeyed():
    run_python("""
        import numpy as np, fftgc
        x = np.ones(4, complex)
        p = fftgc.plan_fft(x)
        p(x), p(x), p * x
        fftgc.Plan.__call__ = lambda p, x, out=None: "called"
        fftgc.Plan.__mul__ = lambda p, x: "multiplied"
        assert (p(x), p(x, out=x), p * x) == ("called", "called", "multiplied")
    """)


def test_without_the_module():
    run_python("""
        import sys
        sys.modules["fftgc._shortcuts"] = None
        import numpy as np, fftgc, fftgc.numpy_fft
        x = np.arange(4.0) + 0j
        p = fftgc.plan_fft(x)
        for _ in range(2):
            for y in p(x), p * x, fftgc.fft(x), fftgc.numpy_fft.fft(x), fftgc.plan_fft_(x) * x.copy():
                assert np.allclose(y, np.fft.fft(x))
    """)


def test_arguments_that_are_equal_but_refused_stay_refused():
    for _ in range(2):
        fftgc.fft(X, 1, threads=1), fftgc.fft(X, (0, 1)), numpy_fft.fft(X, 8), numpy_fft.fftn(X, None, (0, 1))
    for wrong in [
        lambda: fftgc.fft(X, 1.0, threads=1),
        lambda: fftgc.fft(X, True, threads=1),
        lambda: fftgc.fft(X, 1, threads=True),
        lambda: fftgc.fft(X, (0, 1.0)),
        lambda: fftgc.fft(X, (False, True)),
        lambda: numpy_fft.fft(X, 8.0),
        lambda: numpy_fft.fftn(X, None, (0.0, 1)),
    ]:
        with pytest.raises(TypeError):
            wrong()


def test_an_argument_that_changes_is_noticed():
    axes, axis = [0], np.array(0)
    for each in 0, 0, 1, 1, 0:
        axes[0] = axis[()] = each
        for result in fftgc.fft(X, axes), fftgc.fft(X, axis), numpy_fft.fftn(X, None, axes):
            assert_close(result, np.fft.fft(X, axis=each))


def test_a_one_shot_keeps_its_precision_after_a_plan_has_widened():
    single = X.astype(np.complex64)
    for _ in range(2):
        fftgc.plan_fft(X, effort="measure") * single
        assert fftgc.fft(X, effort="measure").dtype == np.complex128
        assert fftgc.fft(single, effort="measure").dtype == np.complex64


def test_what_numpy_warns_of_is_warned_of_each_time():
    def count(function):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(3):
                function(X, (4, 8)), function(X, (None, 8), (0, 1))
        return len(caught)

    assert count(numpy_fft.fftn) == count(np.fft.fftn)


def test_no_array_is_kept_and_few_arguments_are(compiled):
    def transform(x, marker, out):
        return x, fftgc.plan_fft(X)._operator.adjoint()

    recalled, x, markers = recalling(transform), np.ones(3), []
    for _ in range(NEWEST + 1):
        markers.append(weakref.ref(marker := lambda: None))
        assert recalled(x, marker, None) is x
    array = weakref.ref(x)
    del x
    gc.collect()
    assert array() is None and sum(each() is not None for each in markers) == 1
