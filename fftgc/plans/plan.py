"""The plan: what users call, invert, scale and share."""

from types import TracebackType
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from fftgc.arrays import adapt, native
from fftgc.arrays.adapter import Adapter, Array, Shape
from fftgc.backend import load
from fftgc.lifetime.descriptor import Descriptor, Lease
from fftgc.planner import explain, schedule
from fftgc.plans import arguments, launch, staging
from fftgc.plans.operation import Operation
from fftgc.plans.response import Response

_SCALARS = (int, float, complex, np.number, np.bool_)


class Form(NamedTuple):
    """What a plan does besides its operation's unnormalised transform."""

    scale: complex = 1.0  # a float unless it was given as a complex number
    inplace: bool = False
    # The half spectrum's bins that stand for two are multiplied by 2 ** weight. Real adjoints need it.
    weight: int = 0
    response: Response | None = None
    conjugate: bool = False  # of the response


class Plan:
    """A transform of arrays of one shape, dtype and device. ``plan_fft`` and its kin make them.

    ``p * x``, ``p @ x`` and ``p(x)`` apply it, ``p.inv`` is its inverse, ``p.H`` its adjoint and ``2 * p``
    a multiple. A plan may be shared between threads and streams, copied and pickled, and needs no freeing.

    >>> import numpy as np, fftgc
    >>> x = np.array([1.0, 0.0, 0.0, 0.0])
    >>> p = fftgc.plan_fft(x)
    >>> (p * x).real
    array([1., 1., 1., 1.])
    >>> np.allclose(p.inv * (p * x), x)
    True
    """

    __slots__ = (
        "__weakref__",
        "_closed",
        "_descriptor",
        "_form",
        "_inplace",
        "_lease",
        "_op",
        "_scale",
        "_simple",
    )
    __array_ufunc__ = None  # has ``array * p`` and ``np.float32(2) * p`` come to ``__rmul__``
    __module__ = "fftgc"
    _op: Operation
    _form: Form
    _descriptor: Descriptor | None  # None in the plans behind one-shots, which borrow from the cache
    _lease: Lease | None
    _closed: bool
    _inplace: bool  # these two repeat the form's, where they are quicker to read
    _scale: Any
    _simple: bool  # open, and one call to the backend does everything

    def __init__(self) -> None:
        raise TypeError("plans are made by fftgc.plan_fft and the other planners")

    @classmethod
    def _make(cls, op: Operation, form: Form, descriptor: Descriptor | None) -> Self:
        plan = object.__new__(cls)
        plan._op, plan._form, plan._descriptor, plan._closed = op, form, descriptor, False
        plan._lease = None if descriptor is None else descriptor._lease
        plan._scale, plan._inplace = form.scale, form.inplace
        plan._simple = type(form.scale) is float and not form.weight and form.response is None
        return plan

    def _derive(self, op: Operation, form: Form) -> "Plan":
        descriptor = self._descriptor  # read first, in case another thread is closing this plan
        self._check_open()
        return Plan._make(op, form, descriptor)

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("this plan is closed")

    def __call__(self, x: Any, out: Any = None) -> Any:
        """Transform ``x``, into ``out`` if that is given, and return the result."""
        if self._simple:
            op = self._op
            if self._inplace and out is None:
                out = x
            if op.same_sides if out is x else not self._inplace:
                if (result := op.shortcut(x, out, self._scale, self._lease)) is not None:
                    return result
                if (adapter := native.get(type(x))) and adapter.intercept is None:
                    result = launch.direct(op, self._lease, adapter, x, out, self._scale)
                    if result is not None:
                        return result
        self._check_open()
        if self._form.inplace and out is not None and out is not x:
            raise ValueError("an in-place plan overwrites its input, and takes no other out")
        adapter, array = adapt(x)
        if adapter.intercept is not None:
            return adapter.intercept(self, x, out)
        return self._apply(adapter, x, array, out)

    def _check(self, adapter: Adapter, given: Any, x: Array, given_out: Any) -> Array | None:
        """Refuse a bad call. ``x`` is ``given`` as the adapter takes it; returns ``given_out`` likewise."""
        op = self._op
        if self._form.inplace:
            arguments.check_overwritable(op, adapter, given, x)
            arguments.check_input(op, adapter, x)
            return x
        arguments.check_input(op, adapter, x)
        if given_out is None:
            return None
        out = arguments.checked_out(adapter, x, given_out, op.output_shape, op.output_dtype, "out")
        return x if given_out is given else out

    def _out_of_place(self) -> "Plan":
        return self._derive(self._op, self._form._replace(inplace=False))

    def _apply(self, adapter: Adapter, given: Any, x: Array, given_out: Any) -> Any:
        op, form = self._op, self._form
        self._check_open()  # after reading the form, which another thread's close takes apart
        out = given_out = given if form.inplace else given_out
        if self._simple and given is x and adapter.intercept is not None:
            result = launch.direct(op, self._lease, adapter, x, out, self._scale)
            if result is not None:
                return result
        if given is not x or adapter.match(op, x, out) is None:
            out = self._check(adapter, given, x, given_out)
        queue = adapter.queue(x)
        with queue.current():
            scale = 1.0 if isinstance(form.scale, complex) else form.scale
            factors = form.response
            response = factors.on(op.allocator, adapter, queue, form.conjugate) if factors else None
            weighed = None
            if form.weight and op.backward:
                weighed = launch.temporary(op.allocator, adapter, op.shape, op.dtype, queue, x)
                adapter.copy(weighed, x)
                x = self._weigh(adapter, weighed)
            result = launch.direct(op, self._lease, adapter, x, out, scale, response)
            if result is None:
                call = staging.Call(self._lease, adapter, queue, scale, response, weighed)
                result = staging.staged(op, call, x, out)
            if response is not None:
                response.adapter.keep(response.array, response.home, queue)
            if form.weight and not op.backward:
                self._weigh(adapter, result)
            if isinstance(form.scale, complex):
                adapter.scale(result, form.scale)
        return result if given_out is None else given_out

    def _weigh(self, adapter: Adapter, spectrum: Array) -> Array:
        halved = self._op.spec.dims[-1]
        paired = slice(1, (self._op.spec.shape[halved] + 1) // 2)
        adapter.scale(spectrum[(slice(None),) * halved + (paired,)], 2.0**self._form.weight)
        return spectrum

    def __mul__(self, x: Any) -> Any:
        if self._simple:
            result = self._op.shortcut(x, x if self._inplace else None, self._scale, self._lease)
            if result is not None:
                return result
        if type(x) not in native:
            if isinstance(x, _SCALARS):
                return self._times(x)
            if isinstance(x, Plan):
                _refuse_product()
        return self(x)

    def __matmul__(self, x: Any) -> Any:
        if isinstance(x, Plan):
            _refuse_product()
        return self(x)

    def __rmul__(self, scale: Any) -> "Plan":
        if not isinstance(scale, _SCALARS):
            raise TypeError(
                f"only a Python or NumPy scalar can stand left of a plan; got {type(scale).__name__}. "
                "To transform an array, write p * x"
            )
        return self._times(scale)

    def _times(self, scale: Any) -> "Plan":
        is_complex = isinstance(scale, complex | np.complexfloating)
        if is_complex and self._op.spec.real:
            raise TypeError("a plan with a real side takes only a real scale")
        factor = complex(scale) if is_complex else float(scale)
        return self._derive(self._op, self._form._replace(scale=self._form.scale * factor))

    @property
    def inv(self) -> "Plan":
        """The inverse. It shares this plan's descriptor."""
        scale, inplace, weight, response, _ = self._form
        if response is not None:
            raise TypeError("a filter has no inverse; plan another with 1 / response")
        if not scale:
            raise ValueError("a plan scaled by 0 has no inverse")
        op = self._op
        # Rounding must not leave the inverse of an inverse with a scale to apply.
        inverse = 1.0 if scale == 1 / op.length else 1 / (scale * op.length)
        return self._derive(op.reversed(), Form(inverse, inplace, -weight))

    @property
    def H(self) -> "Plan":
        """The adjoint: ``vdot(p * x, y).real == vdot(x, p.H * y).real``. It shares the descriptor."""
        op, form = self._op, self._form._replace(scale=self._form.scale.conjugate())
        if form.response is not None:
            return self._derive(op, form._replace(conjugate=not form.conjugate))
        if op.spec.real:
            form = form._replace(weight=form.weight + (1 if op.backward else -1))
        return self._derive(op.reversed(), form)

    @property
    def shape(self) -> Shape:
        """The shape of the input."""
        return self._op.shape

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the input."""
        return self._op.dtype

    @property
    def output_shape(self) -> Shape:
        """The shape of the result."""
        return self._op.output_shape

    @property
    def output_dtype(self) -> np.dtype:
        """The dtype of the result."""
        return self._op.output_dtype

    @property
    def dims(self) -> Shape:
        """The transformed dimensions, counted from 0, in the order given."""
        return self._op.spec.dims

    @property
    def inplace(self) -> bool:
        """Whether the plan overwrites its input."""
        return self._form.inplace

    @property
    def backend(self) -> str:
        """The name of the backend."""
        return self._op.spec.backend or self._op.backend.name

    @property
    def device(self) -> str:
        """Where the arrays must be, such as ``"cpu"``, ``"cuda:0"`` or ``"sycl:opencl:cpu:0"``."""
        return self._op.device

    @property
    def descriptor(self) -> Descriptor | None:
        """The object that this plan shares with its inverse, adjoint and multiples. None once closed."""
        return self._descriptor

    @property
    def workspace_bytes(self) -> int:
        """The bytes that the descriptor's handles hold now, plus the scratch that a call borrows."""
        handles = [handle for handle in list(self._lease.handles if self._lease else ()) if handle.execute]
        loans = [handle.loans[self._op.backward] for handle in handles]
        return sum(handle.nbytes for handle in handles) + max(loans, default=0)

    def explain(self) -> str:
        """The passes that the plan runs, on arrays laid out like the last that it was given."""
        self._check_open()
        op, form = self._op, self._form
        handles = sorted(self._lease.handles if self._lease else (), key=lambda handle: handle.used)
        committed = [program.schedule for handle in handles if (program := handle.program)]
        chosen = (
            committed[-1]
            if committed
            else schedule.by_rule(op.problem(op.c_order, form.inplace), op.backend.rules)
        )
        scales = not isinstance(form.scale, complex) and form.scale != 1
        lines = [
            explain.describe(step, scales) for step in (chosen.backward if op.backward else chosen.forward)
        ]
        if form.weight:
            lines.insert(
                0 if op.backward else len(lines), f"multiply the paired bins by {2.0**form.weight:g}"
            )
        if isinstance(form.scale, complex):
            lines.append(f"multiply by {form.scale:g}")
        return "\n".join([repr(self), *(f"  {i}. {line}" for i, line in enumerate(lines, 1))])

    def as_linear_operator(self) -> Any:
        """A ``scipy.sparse.linalg.LinearOperator`` on C-order flattened arrays, which it never overwrites.

        If one side of the plan is real, the operator is real, and the complex side is interleaved (re, im).
        """
        operator = load("fftgc.interop.linear_operator:linear_operator", "scipy")
        return operator(self._out_of_place())

    def close(self) -> None:
        """Drop this plan's share of the descriptor now. Plans derived from it keep working."""
        lease = self._lease
        self._simple, self._closed = False, True
        self._descriptor = self._lease = None
        if lease is not None and lease() is None:  # no other plan's graph can be relying on it
            self._op.store.release_graphs(lease)
        self._form = self._form._replace(response=None)
        self._op.allocator.drain()

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __copy__(self) -> "Plan":
        return self._derive(self._op, self._form)

    def __deepcopy__(self, memo: Any) -> "Plan":
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        from fftgc.plans import pickling

        form = self._form
        self._check_open()
        return pickling.restore, (pickling.state(self._op.spec, form),)

    def __repr__(self) -> str:
        op, form = self._op, self._form
        normalised = form.scale == 1 / op.length and (op.backward or op.spec.response is not None)
        name = "filter"
        if op.spec.response is None:
            name = ("i" if normalised else "b") * op.backward + "r" * op.spec.real + "fft"
        words = [
            "closed " * self._closed + "in-place " * form.inplace + "weighted " * bool(form.weight),
            "" if normalised or form.scale == 1 else f"{form.scale * self._unit():g} * ",
            f"{name} plan for {op.dtype} {op.shape} along {self.dims} on {op.device}",
        ]
        named = op.spec.backend or ("backend" in vars(op) and op.backend.name)
        return f"<fftgc {''.join(words)}{f' with {named}' if named else ''}>"

    def _unit(self) -> int:
        """What a filter's scale is divided by, since its name includes the normalisation."""
        return 1 if self._op.spec.response is None else self._op.length


def _refuse_product() -> NoReturn:
    raise TypeError("plans cannot be multiplied together; apply one after the other: p * (q * x)")
