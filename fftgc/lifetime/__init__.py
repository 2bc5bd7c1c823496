"""The life of a native handle, from commit to destroy. docs/architecture.md defines the words.

To follow one, read the files in this order.

1. ``descriptor``: what a plan holds, and what is left when it dies.
2. ``handle``: the handle, its routines, and a running call's reservation.
3. ``allocator``: a call asks for a handle, which is found or committed.
4. ``budget``: room is made under the limit, by evicting and then by waiting. Or the call is refused.
5. ``store``: a handle is cached, retired and destroyed.
6. ``reaper``: the thread that does so in the background.

The other files each serve one of these. Ctrl-C, a finalizer and a fork can all come between two calls. So
whatever must change together changes in statements with no call among them, and every longer step is ordered
so that repeating it finishes it.
"""
