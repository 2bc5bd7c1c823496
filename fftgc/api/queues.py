"""Putting your own kernels, and other queues, in order with fftgc's work."""

from typing import Any

from fftgc.arrays import adapt


def queue_of(x: Any) -> Any:
    """The queue on which a transform of ``x`` would run now.

    That is the current stream of the array's device for CuPy and torch, the ``dpctl.SyclQueue`` of a dpnp
    array, and None on the host.

    ``x``
        Any array that fftgc takes.

    >>> fftgc.queue_of(np.ones(4)) is None
    True
    """
    adapter, x = adapt(x)
    return adapter.native_queue(x)


def continue_on(queue: Any, *arrays: Any) -> Any:
    """Make ``queue`` wait for the work submitted so far. On CUDA the host does not wait; on SYCL it does.

    The arrays' memory stays safe until ``queue`` is done with it, so they and the old queue may be dropped
    at once. Returns the arrays as usable on ``queue``: one array by itself, or several as a tuple.

    ``queue``
        A stream or a SYCL queue of the arrays' library, as ``queue_of`` gives. For the host, None.
    ``arrays``
        One or more arrays that the work on ``queue`` will use.

    >>> x = np.ones(4)
    >>> fftgc.continue_on(fftgc.queue_of(x), x) is x
    True
    """
    if not arrays:
        raise TypeError("continue_on needs at least one array, to know whose work to wait for")
    moved = tuple(adapter.continue_on(queue, x) for adapter, x in map(adapt, arrays))
    return moved[0] if len(moved) == 1 else moved
