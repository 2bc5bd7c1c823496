"""fftgc as a part of torch. Importing this registers it, and ``fftgc`` does so as soon as torch is there.

Read the files in this order:

- ``adapter``: which way a call goes
- ``direct``: a call that nothing follows
- ``tensors``: the operands as tensors
- ``derivatives`` and ``autograd``: the gradients and tangents, and the node that gives them
- ``func``: ``vmap`` and the other transforms of ``torch.func``
- ``distributed``: the rule for a ``DTensor``
- ``interceptor``: the short way to those rules, for a call like an earlier one
- ``description`` and ``library``: the operator ``torch.ops.fftgc.transform``, which tracers record
- ``dynamo``, ``notes`` and ``nodes``: what ``torch.compile`` reads, what it notes down, and what it calls
- ``syntax``: how it comes to read a plan's ``*`` and ``@``
- ``compat``: ``fftgc.torch_fft``
"""

import torch

from fftgc import untraced
from fftgc.importing import import_after
from fftgc.interop.torch import dynamo, library
from fftgc.plans.plan import restore

library.register()
untraced.compiler = dynamo
import_after("torch._dynamo", f"{__name__}.syntax")
torch.serialization.add_safe_globals([restore])  # it checks all that it is given, and runs none of it
