"""The life of a native handle, from commit to destroy. To follow one, read the files in this order.

1. ``descriptor``: a plan holds a *descriptor*. Its *owner* outlives it, and lists its handles.
2. ``handle``: a *handle* is a committed program. A running call *pins* it, and has a *reservation* if it
   needs scratch too.
3. ``allocator``: a call asks for a handle, which is found or committed.
4. ``budget``: room is made under the limit, by evicting and then by waiting. Or the call is refused.
5. ``store``: a handle is *live*, then *retired*, then destroyed. A live one without an owner is *cached*.
6. ``reaper``: a background thread caches the handles of dead descriptors, and destroys those that are due.

The other files each serve one of these. Ctrl-C, a finalizer and a fork can all come between two calls. So
whatever must change together changes in statements with no call among them, and every longer step is ordered
so that repeating it finishes it.
"""
