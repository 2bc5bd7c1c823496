"""Teaches ``torch.compile`` to read ``p * x``, ``p @ x`` and ``q @ p``. It is imported after the compiler.

The compiler takes a product with a tensor for one of torch's own, and knows no ``@`` between other objects.
It has no hook for either, so its method for Python's operators is wrapped. Only a product with a plan on the
left is read differently.
"""

import operator
from typing import Any

from torch._dynamo.variables import BuiltinVariable, LazyVariableTracker, UserDefinedObjectVariable

from fftgc.plans.plan import Plan

_METHODS = {
    operator.mul: "__mul__",
    operator.imul: "__mul__",
    operator.matmul: "__matmul__",
    operator.imatmul: "__matmul__",
}
# Looked up now. With a torch that lacks them this import fails, and leaves the compiler as it was.
_call_function = BuiltinVariable.call_function
_is_realized, _peek_type = LazyVariableTracker.is_realized, LazyVariableTracker.peek_type


def _is_plan(variable: Any) -> bool:
    if issubclass(type(variable), LazyVariableTracker) and not _is_realized(variable):
        return _peek_type(variable) is Plan  # a closer look would make the compiler guard the value
    return isinstance(variable, UserDefinedObjectVariable) and type(variable.value) is Plan


def _call_function_or_plan(self: Any, translator: Any, args: Any, options: Any) -> Any:
    if self.fn in _METHODS and len(args) == 2 and _is_plan(args[0]):
        return args[0].call_method(translator, _METHODS[self.fn], [args[1]], {})
    return _call_function(self, translator, args, options)


BuiltinVariable.call_function = _call_function_or_plan
