"""A keyword from another library gets an error that names fftgc's."""

import inspect

import numpy as np
import pytest

import fftgc

FUNCTIONS = [getattr(fftgc, name) for name in fftgc.__all__] + [fftgc.memory.estimate]
WITH_AXES = [
    function
    for function in filter(inspect.isfunction, FUNCTIONS)
    if {"dims", "dim"} & set(inspect.signature(function).parameters)
]


@pytest.mark.parametrize("function", WITH_AXES, ids=lambda function: function.__name__)
def test_other_names_for_the_dimensions(function):
    parameters = inspect.signature(function).parameters
    right = "dim" if "stft" in function.__name__ else "dims"
    x = np.arange(4) + 0j
    required = [x for each in parameters.values() if each.default is each.empty]
    start = f"^{function.__name__}\\(\\) got an unexpected keyword argument"
    for wrong in {"axis", "axes", "dim", "dims"} - {right}:
        with pytest.raises(TypeError, match=f"{start} '{wrong}'; use '{right}'"):
            function(*required, **{wrong: 0})
    with pytest.raises(TypeError, match=f"{start} 'colour'$"):
        function(*required, colour=0)
    assert np.array_equal(x, np.arange(4))


def test_advice_names_only_what_the_function_takes():
    x = np.ones(4)
    for call, ending in [
        (lambda: fftgc.fft(x, workers=2), "'workers'; use 'threads'"),
        (lambda: fftgc.rfft(x, s=8), "'s'; use 'n'"),
        (lambda: fftgc.ifft(x, s=8), "'s'"),
        (lambda: fftgc.fftshift(x, workers=2), "'workers'"),
        (lambda: fftgc.fft(x, colour=1, axis=0), "'axis'; use 'dims', which by default is all dimensions"),
    ]:
        with pytest.raises(TypeError, match=f"{ending}$"):
            call()
