"""A ``DTensor`` is transformed a shard at a time. Shards along any other than a batch axis are gathered."""

import sys

from fftgc.arrays.adapter import Array
from fftgc.interop.torch.tensors import held_tensors, holding
from fftgc.layout import c_strides
from fftgc.run.operator import Operator
from fftgc.transform.chain import Transform
from fftgc.transform.step import Signal

_MODULE = "torch.distributed.tensor"  # which is slow to import, and is there if one of its tensors is


def is_distributed(x: Array) -> bool:
    return isinstance(x, getattr(sys.modules.get(_MODULE), "DTensor", ()))


def by_shards(operator: Operator, tensors: list[Array]) -> Array:
    """``tensors`` begin with the input, and at least one of them is distributed."""
    api, op, x = sys.modules[_MODULE], operator.op, tensors[0]
    mesh = next(filter(is_distributed, tensors)).device_mesh
    free = () if operator.operands else op.transform.batch_axes
    placements = [api.Replicate()] * mesh.ndim
    if is_distributed(x):
        placements = [each if any(map(each.is_shard, free)) else api.Replicate() for each in x.placements]
        x = x.redistribute(placements=placements).to_local()
    shard = op.of(Transform(Signal(tuple(x.shape), op.input.dtype), op.transform.steps))
    local = operator.but(shard)
    whole = {place: w.full_tensor() for place, w in held_tensors(operator).items() if is_distributed(w)}
    y, shape = holding(local, whole)(x).contiguous(), op.output.shape
    return api.DTensor.from_local(y, mesh, placements, shape=shape, stride=c_strides(shape, 1))
