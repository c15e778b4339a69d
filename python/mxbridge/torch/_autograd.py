"""Collects the gradients of all look-ups in a backward pass, and updates each table once at its end.

A pass that raises therefore changes no table. PyTorch has no public way to act at the end of a pass, so this uses the
private calls that its own DistributedDataParallel and FSDP use.
"""

import weakref
from dataclasses import dataclass
from typing import Any

import torch

from mxbridge.errors import MXNetError
from mxbridge.table import Lookup, Table


@dataclass
class _Gradient:
    table: Table
    lookup: Lookup
    values: torch.Tensor
    is_stale: bool
    """Whether the table has been updated since the look-up."""
    is_accumulated: list[bool]
    """It gets an item if the pass accumulates into the module's parameter. `torch.autograd.grad` does not."""
    hook: Any


class _Pass:
    def __init__(self) -> None:
        self.gradients: list[_Gradient] = []
        self.recomputed: set[Table] = set()
        """The tables in which activation checkpointing has repeated a look-up."""

    def finish(self) -> None:
        # The tables go in the order of their making, which is the same on all ranks.
        gradients, self.gradients = sorted(self.gradients, key=lambda gradient: gradient.table._number), []
        by_table: dict[Table, list[_Gradient]] = {}
        for gradient in gradients:
            gradient.hook.remove()
            if gradient.is_accumulated:
                by_table.setdefault(gradient.table, []).append(gradient)
        if any(gradient.is_stale and gradient.table in self.recomputed for gradient in gradients):
            raise MXNetError(
                "activation checkpointing has repeated a look-up in a table that an earlier backward pass had updated, "
                "so the gradients are wrong; add the losses and run one pass, or look up outside the checkpoint"
            )
        for table, own in by_table.items():
            table.update([gradient.lookup for gradient in own], [gradient.values for gradient in own])


# Only PyTorch's queue of callbacks keeps a pass alive, so a failed one goes away. A WeakValueDictionary would run
# Python code when it does, and an exception from a signal handler would be lost there.
_passes: dict[int, weakref.ref[_Pass]] = {}


def _current_pass() -> _Pass | None:
    number = torch._C._current_graph_task_id()
    if number < 0:
        return None
    if number not in _passes:
        for ended in [key for key, reference in _passes.copy().items() if reference() is None]:
            _passes.pop(ended, None)
        torch.autograd.Variable._execution_engine.queue_callback((new := _Pass()).finish)
        _passes[number] = weakref.ref(new)
    return _passes[number]()


class TrainedLookup(torch.autograd.Function):  # type: ignore[misc]
    """Makes the result of a look-up depend on a module's parameter, so that its gradient comes here."""

    @staticmethod
    def forward(ctx: Any, parameter: torch.Tensor, table: Table, lookup: Lookup, result: list[torch.Tensor]) -> Any:
        ctx.table, ctx.lookup, ctx.updates, ctx.zeros = table, lookup, table._updates, torch.zeros_like(parameter)
        # Reentrant checkpointing runs a forward pass inside a backward pass, and then a backward pass of its own. The
        # outer one is to make the update.
        ctx.outer_pass = _current_pass()
        if ctx.outer_pass:
            ctx.outer_pass.recomputed.add(table)
        # As an argument of its own, the result would come back as a view that cannot be changed in place.
        return result.pop()

    @staticmethod
    def backward(ctx: Any, values: torch.Tensor) -> Any:
        current, lookup = ctx.outer_pass or _current_pass(), ctx.lookup
        if current is None or lookup is None:
            raise MXNetError("a backward pass has already freed this look-up; give that pass retain_graph=True")
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.lookup = None
        is_accumulated: list[bool] = []
        hook = ctx.next_functions[0][0].register_hook(lambda *_: is_accumulated.append(True))
        is_stale = ctx.updates != ctx.table._updates
        current.gradients.append(_Gradient(ctx.table, lookup, values, is_stale, is_accumulated, hook))
        return ctx.zeros, None, None, None
