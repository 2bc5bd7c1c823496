"""The plan: what users call, invert, scale, compose and share."""

from types import TracebackType
from typing import Any, Self

import numpy as np

from fftgc import untraced
from fftgc.layout import Shape
from fftgc.lifetime.descriptor import Descriptor
from fftgc.plans import formats, report
from fftgc.registry import load
from fftgc.run.operands import Held
from fftgc.run.operator import Operator
from fftgc.run.shortcuts import called_directly

_SCALARS = (int, float, complex, np.number, np.bool_)
_COMPLEX = (complex, np.complexfloating)  # not a union, which torch.compile cannot read in torch 2.9


@called_directly
class Plan:
    """A linear operator on arrays of one shape, dtype and device. ``plan_fft`` and its kin make them.

    ``p * x``, ``p @ x`` and ``p(x)`` apply it, ``p.inv`` is its inverse, ``p.H`` its adjoint and ``2 * p``
    a multiple. ``q @ p`` is the plan that applies ``p`` and then ``q``. A plan may be shared between threads
    and streams, copied and pickled, and needs no freeing.

    >>> import numpy as np, fftgc
    >>> x = np.array([1.0, 0.0, 0.0, 0.0])
    >>> p = fftgc.plan_fft(x)
    >>> (p * x).real
    array([1., 1., 1., 1.])
    >>> np.allclose((p.inv @ p) * x, x)
    True
    """

    __slots__ = ("__weakref__", "_operator")
    __array_ufunc__ = None  # has ``array * p`` and ``np.float32(2) * p`` come to ``__rmul__``
    __module__ = "fftgc"
    __name__ = "plan"  # of an instance. torch.vmap would otherwise ask for its repr at every call.
    _operator: Operator  # of a closed plan: one without a descriptor

    def __init__(self) -> None:
        raise TypeError("plans are made by fftgc.plan_fft and the other planners")

    def _open(self) -> Operator:
        operator = self._operator  # read once, in case another thread is closing this plan
        if untraced.is_compiling():
            operator = untraced.compiler.noted(operator)
            return operator
        if operator.descriptor is None:
            raise ValueError("this plan is closed")
        return operator

    def __call__(self, x: Any, out: Any = None) -> Any:
        """Apply the plan, and return the result. ``p * x`` and ``p @ x`` are the same without ``out``.

        ``x``
            An array of the plan's shape on its device, in any layout. Its dtype is the plan's, or out of
            place one that promotes to it.
        ``out``
            Where to write the result. It has exactly the result's shape and dtype, and may overlap ``x``.
            An in-place plan takes only ``x`` itself.
        """
        result = None if untraced.is_compiling() else self._operator.quickly(x, out)
        return self._carefully(x, out) if result is None else result

    def _carefully(self, x: Any, out: Any) -> Any:
        return self._open().carefully(x, out)

    def __mul__(self, x: Any) -> Any:
        result = None if untraced.is_compiling() else self._operator.quickly(x, None)
        return self._times_carefully(x) if result is None else result

    def _times_carefully(self, x: Any) -> Any:
        return self._times(x) if isinstance(x, _SCALARS) else self @ x

    def __matmul__(self, x: Any) -> Any:
        return plan_of(x._open().then(self._open())) if isinstance(x, Plan) else self(x)

    def __rmul__(self, scale: Any) -> "Plan":
        if not isinstance(scale, _SCALARS):
            raise TypeError(
                f"only a Python or NumPy scalar can stand left of a plan; got {type(scale).__name__}. "
                "To transform an array, write p * x; to multiply by one, use plan_multiply"
            )
        return self._times(scale)

    def _times(self, scale: Any) -> "Plan":
        return plan_of(self._open().times(complex(scale) if isinstance(scale, _COMPLEX) else float(scale)))

    def power(self, x: Any, out: Any = None) -> Any:
        """The real array ``abs(p * x) ** 2``. ``p * x`` itself is not stored.

        ``x``
            An array that the plan takes.
        ``out``
            Where to write the result: a real array of the plan's output shape and precision.

        >>> import numpy as np, fftgc
        >>> x = np.array([1.0, 2.0])
        >>> fftgc.plan_fft(x).power(x)
        array([9., 1.])
        """
        return self._open().squared()(x, out)

    @property
    def inv(self) -> "Plan":
        """The inverse. It shares the descriptor, drops what was padded, and puts zeros for what was cut."""
        return plan_of(self._open().inverse())

    @property
    def H(self) -> "Plan":
        """The adjoint: ``vdot(p * x, y).real == vdot(x, p.H * y).real``. It shares the descriptor."""
        return plan_of(self._open().adjoint())

    @property
    def shape(self) -> Shape:
        """The shape of the input."""
        return self._operator.op.input.shape

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the input."""
        return self._operator.op.input.dtype

    @property
    def output_shape(self) -> Shape:
        """The shape of the result."""
        return self._operator.op.output.shape

    @property
    def output_dtype(self) -> np.dtype:
        """The dtype of the result."""
        return self._operator.op.output.dtype

    @property
    def dims(self) -> Shape:
        """The transformed dimensions, counted from 0, in the order given."""
        return self._operator.op.dims

    @property
    def inplace(self) -> bool:
        """Whether the plan overwrites its input."""
        return self._operator.inplace

    @property
    def backend(self) -> str:
        """The name of the backend."""
        op = self._operator.op
        return op.spec.backend or op.backend.name

    @property
    def device(self) -> str:
        """Where the arrays must be, such as ``"cpu"``, ``"cuda:0"`` or ``"sycl:opencl:cpu:0"``."""
        return self._operator.op.device

    @property
    def descriptor(self) -> Descriptor | None:
        """The object that this plan shares with its inverse, adjoint and multiples. None once closed."""
        return self._operator.descriptor

    @property
    def workspace_bytes(self) -> int:
        """The bytes that the descriptor's handles hold now, plus the scratch of one call.

        Scratch under 64 KiB may be left out. To choose a limit, use ``memory.estimate(plan)``.
        """
        return report.workspace_bytes(self._operator)

    def explain(self) -> str:
        """The passes that the plan runs, on arrays laid out like the last that it was given."""
        lines = report.passes(self._open())
        return "\n".join([repr(self), *(f"  {i}. {line}" for i, line in enumerate(lines, 1))])

    def as_linear_operator(self) -> Any:
        """A ``scipy.sparse.linalg.LinearOperator`` on C-order flattened arrays, which it never overwrites.

        Unless the plan is complex throughout, the operator is real, and a complex side is interleaved (re,
        im).
        """
        operator, make = self._open(), load("fftgc.interop.linear_operator:linear_operator", "scipy")
        return make(plan_of(operator.out_of_place()), operator.op.transform.is_complex_linear)

    def close(self) -> None:
        """Drop this plan's share of the descriptor now. Plans derived from it keep working."""
        op, owner = self._operator.op, self._operator.owner
        closed = Operator(op, self._operator.scale, (), self._operator.inplace)
        closed.calls = []
        self._operator = closed
        if owner is not None and owner() is None:  # no other plan's graph can be relying on it
            op.allocator.store.release_graphs(owner)
        op.allocator.drain()

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __copy__(self) -> "Plan":
        return plan_of(self._open())

    def __deepcopy__(self, memo: Any) -> "Plan":
        """A held array is copied too, so that the copy of a model multiplies by its own parameter."""
        old = self._open()
        operands = [each.copied(memo) if isinstance(each, Held) else each for each in old.operands]
        return plan_of(Operator(old.op, old.scale, tuple(operands), old.inplace, old.descriptor, old.planned))

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (formats.write(self._open()),)

    def __repr__(self) -> str:
        return f"<fftgc {report.title(self._operator)}>"


def plan_of(operator: Operator) -> Plan:
    plan = object.__new__(Plan)
    plan._operator = operator
    return plan


def operator_of(plan: Plan) -> Operator:
    """Refuses a plan that is closed."""
    return plan._open()


def restore(state: dict[str, Any]) -> Plan:
    """Nothing is loaded or committed until the plan's first call, so it opens on any machine."""
    return plan_of(formats.read(state))


restore.__module__ = "fftgc.plans.pickling"  # where pickles look for it
