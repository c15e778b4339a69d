"""Collects the gradients of all look-ups in a backward pass, and updates each table once at its end.

A pass that raises therefore changes no table. PyTorch has no public way to act at the end of a pass, so this uses the
two private calls that its own DistributedDataParallel and FSDP use.
"""

import weakref
from dataclasses import dataclass
from typing import Any

import torch

from mxbridge.table import Lookup, Table


@dataclass
class _Gradient:
    table: Table
    lookup: Lookup
    values: torch.Tensor
    is_accumulated: list[bool]
    """It gets an item if the pass accumulates into the module's parameter. `torch.autograd.grad` does not."""
    hook: Any


class _Pass:
    def __init__(self) -> None:
        self.gradients: list[_Gradient] = []

    def finish(self) -> None:
        by_table: dict[Table, list[_Gradient]] = {}
        # The tables go in the order of their making, which is the same on all ranks.
        for gradient in sorted(self.gradients, key=lambda gradient: gradient.table._number):
            gradient.hook.remove()
            if gradient.is_accumulated:
                by_table.setdefault(gradient.table, []).append(gradient)
        self.gradients.clear()
        for table, gradients in by_table.items():
            table.update([gradient.lookup for gradient in gradients], [gradient.values for gradient in gradients])


# Only PyTorch's queue of callbacks keeps a pass alive, so a failed one goes away.
_passes: weakref.WeakValueDictionary[int, _Pass] = weakref.WeakValueDictionary()


def _current_pass() -> _Pass | None:
    number = torch._C._current_graph_task_id()
    current = _passes.get(number)
    if current is None and number >= 0:
        current = _passes[number] = _Pass()
        torch.autograd.Variable._execution_engine.queue_callback(current.finish)
    return current


class TrainedLookup(torch.autograd.Function):  # type: ignore[misc]
    """Makes the result of a look-up depend on a module's parameter, so that its gradient comes here."""

    @staticmethod
    def forward(ctx: Any, parameter: torch.Tensor, table: Table, lookup: Lookup, result: list[torch.Tensor]) -> Any:
        # Reentrant checkpointing runs a forward pass inside a backward pass, and then a backward pass of its own. The
        # outer one is to make the update.
        ctx.table, ctx.lookup, ctx.outer_pass = table, lookup, _current_pass()
        ctx.zeros = torch.zeros_like(parameter)
        # As an argument of its own, the result would come back as a view that cannot be changed in place.
        return result.pop()

    @staticmethod
    def backward(ctx: Any, values: torch.Tensor) -> Any:
        is_accumulated: list[bool] = []
        hook = ctx.next_functions[0][0].register_hook(lambda *_: is_accumulated.append(True))
        current = ctx.outer_pass or _current_pass()
        assert current is not None
        current.gradients.append(_Gradient(ctx.table, ctx.lookup, values, is_accumulated, hook))
        return ctx.zeros, None, None, None
