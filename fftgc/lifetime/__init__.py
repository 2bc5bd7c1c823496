"""The life of a native handle, from commit to destroy.

A plan holds a ``descriptor``, whose lease owns ``handle``s in its device's ``store``. When the
descriptor dies, the ``reaper`` moves them to the ``cache``. The ``allocator`` decides when they must go,
and the ``registry`` keeps their queues alive until they have.

Ctrl-C, a finalizer and a fork can all come between two calls. So whatever must change together changes in
statements with no call among them, and every longer step is ordered so that repeating it finishes it.
"""
