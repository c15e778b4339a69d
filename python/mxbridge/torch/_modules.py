"""`Embedding` and `EmbeddingBag`."""

import operator
import os
from collections.abc import Mapping
from typing import Any, TypeVar

import torch

from mxbridge._c_arguments import Setting
from mxbridge.errors import MXNetError, MXNetTypeError, MXNetValueError
from mxbridge.table import _STATE_KEYS, Table
from mxbridge.torch._autograd import TrainedLookup

_Module = TypeVar("_Module", bound="_TableModule")

# A matrix is copied into a table this many elements at a time, which bounds the memory that the copy takes.
_PIECE_ELEMENTS = 1 << 20

# A copy of the rows would let `torch.nn.init` and tied weights seem to work.
_NO_WEIGHT = (
    "the module has no weight tensor; read rows with table.lookup(ids), and set them with table.set_rows(ids, rows), "
    "init_std or from_pretrained"
)


class _TableModule(torch.nn.Module):  # type: ignore[misc]
    """What both modules share.

    The one parameter, `placeholder`, is a zero that nothing reads. It ties results to the graph, and it carries what
    PyTorch says to parameters: their device, their dtype and whether they train.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        optimizer: str = "sgd",
        sharded: bool = False,
        seed: int = 0,
        init_std: float = 1.0,
        mean_over_ranks: bool = False,
        sparse: bool = True,
        device: Any = None,
        dtype: Any = None,
        **settings: Setting,
    ) -> None:
        super().__init__()
        if padding_idx is not None and num_embeddings is not None and -num_embeddings <= padding_idx < 0:
            padding_idx += num_embeddings
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.table = Table(
            embedding_dim,
            num_ids=num_embeddings,
            optimizer=optimizer,
            sharded=sharded,
            seed=seed,
            init_std=init_std,
            padding_id=padding_idx,
            mean_over_ranks=mean_over_ranks,
            **settings,
        )
        self.placeholder = torch.nn.Parameter(torch.zeros(1, device=device, dtype=dtype))

    @classmethod
    def from_pretrained(
        cls: type[_Module], embeddings: torch.Tensor, freeze: bool | None = None, **arguments: Any
    ) -> _Module:
        """A module whose rows are a float32 copy of a matrix, which on several ranks is rank 0's.

        As in PyTorch it is frozen by default, unless you name an optimizer or any of its settings.
        """
        if not isinstance(embeddings, torch.Tensor) or embeddings.dim() != 2 or not embeddings.is_floating_point():
            raise MXNetTypeError("embeddings must be a floating-point tensor with two axes")
        module = cls(*embeddings.shape, **{"device": embeddings.device, "dtype": embeddings.dtype} | arguments)
        module._set_matrix(embeddings)
        if freeze is None:
            freeze = arguments.keys().isdisjoint(["optimizer", *module.table.settings])
        module.requires_grad_(not freeze)
        return module

    def _set_matrix(self, matrix: torch.Tensor) -> None:
        step, rows = max(1, _PIECE_ELEMENTS // self.embedding_dim), torch.empty(0, self.embedding_dim, device="cpu")
        for start in range(0, len(matrix), step):
            if self.table.rank == 0:
                with self.table._checking_arguments():
                    rows = matrix[start : start + step].detach().to("cpu", torch.float32)
            self.table.set_rows(torch.arange(start, start + len(rows), device="cpu"), rows)

    @property
    def learning_rate(self) -> float:
        """It can be assigned, on every rank alike."""
        return float(self.table.settings["learning_rate"] or 0)

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        self.set_optimizer(self.table.optimizer, learning_rate=float(value))

    def set_optimizer(self, optimizer: str, **settings: Setting) -> None:
        """As `Table.set_optimizer`."""
        self.table.set_optimizer(optimizer, **settings)

    def save_checkpoint(self, fname: str | os.PathLike[str]) -> None:
        """As `Table.save_checkpoint`. Unlike `state_dict`, it makes no copy in memory."""
        self.table.save_checkpoint(fname)

    def load_checkpoint(self, fname: str | os.PathLike[str]) -> None:
        """As `Table.load_checkpoint`."""
        self.table.load_checkpoint(fname)

    def __getattr__(self, name: str) -> Any:
        if name == "weight":
            raise AttributeError(_NO_WEIGHT)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            raise AttributeError(_NO_WEIGHT)
        if name in ("num_embeddings", "embedding_dim", "padding_idx") and getattr(self, name, value) != value:
            raise AttributeError(f"{name} is fixed when the module is made")
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        training = f"optimizer={self.table.optimizer!r}, sharded={self.table._is_sharded}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}, {training}"

    def _look_up(self, ids: Any, bags: Any, offsets: Any = None, pooling: Any = None, weights: Any = None) -> Any:
        """Takes tensors on the host, and gives float32 there. `bags` is the result's shape without the row's axis."""
        result = torch.empty((*bags, self.embedding_dim), dtype=torch.float32, device="cpu")
        table, placeholder = self.table, self.placeholder
        if not (self.training and placeholder.requires_grad and torch.is_grad_enabled()):
            table.lookup(ids, offsets, pooling=pooling, weights=weights, out=result)
            return result
        if placeholder.is_cpu and placeholder.is_shared():
            with table._checking_arguments():
                raise MXNetError("a table cannot be trained in shared memory; use threads, or sharded=True with MPI")
        _, lookup = table.forward(ids, offsets, pooling=pooling, weights=weights, out=result)
        return TrainedLookup.apply(placeholder, table, lookup, [result])

    def _placed(self, result: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        like = self.placeholder
        return result.to(like.device if ids.is_cpu else ids.device, like.dtype)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + key: torch.from_numpy(array) for key, array in self.table.state_dict().items()})

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: Mapping[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Takes our own state, or the "weight" of one of PyTorch's modules."""
        given = {key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)}
        unexpected_keys += [prefix + key for key in given if key not in _STATE_KEYS]
        is_matrix = given.keys() & set(_STATE_KEYS) <= {"weight"}
        if missing := [prefix + key for key in (["weight"] if is_matrix else _STATE_KEYS) if key not in given]:
            missing_keys += missing
            return
        try:
            if is_matrix:
                self._check_matrix(given["weight"])
                self._set_matrix(given["weight"])
            else:
                self.table.load_state_dict({key: torch.as_tensor(given[key], device="cpu") for key in _STATE_KEYS})
        except MXNetError as error:
            error_msgs.append(f"{prefix}weight: {error}")
        if local_metadata.get("assign_to_params_buffers") and self.placeholder.is_meta:
            zero = torch.zeros_like(self.placeholder, device=given["weight"].device)
            self.placeholder = torch.nn.Parameter(zero, self.placeholder.requires_grad)

    def _check_matrix(self, matrix: torch.Tensor) -> None:
        shape = (self.num_embeddings, self.embedding_dim)
        with self.table._checking_arguments():
            if self.num_embeddings is None:
                raise MXNetValueError('the state has no "ids", so it does not say whose rows these are')
            if matrix.shape != shape:
                raise MXNetValueError(f"its shape is {tuple(matrix.shape)}, and not {shape}")


def _check_not_traced() -> None:
    """A trace would hold the empty result, and not the look-up that fills it."""
    is_in_make_fx = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    if is_in_make_fx or torch.jit.is_tracing() or torch.compiler.is_compiling():
        raise MXNetError("a table cannot be traced or exported; copy its rows into one of PyTorch's modules first")


def _on_host(tensor: torch.Tensor, name: str) -> torch.Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise MXNetTypeError(f"{name} is a {type(tensor).__name__}, but it must be a tensor")
    return tensor.cpu()


class Embedding(_TableModule):
    """As `torch.nn.Embedding`, but it holds only the rows that were trained, and updates them itself in `backward`.

    With `num_embeddings=None` it takes any int64 id. `sparse` is ignored. The arguments that PyTorch lacks are those of
    `mxbridge.Table`, and `table` is that table. In `eval` mode it is not updated.
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self.forward)(input)
        with self.table._checking_arguments():
            _check_not_traced()
            ids = _on_host(input, "input")
        if ids.is_nested:
            return torch.nested.nested_tensor_from_jagged(
                self.forward(input.values()), input.offsets(), input.lengths()
            )
        return self._placed(self._look_up(ids, ids.shape), input)


class EmbeddingBag(_TableModule):
    """As `torch.nn.EmbeddingBag`, with the differences and the further arguments of `Embedding`."""

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        mode: str = "mean",
        *,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        **arguments: Any,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise MXNetValueError(f'mode is {mode!r}; use "sum", "mean" or "max"')
        super().__init__(num_embeddings, embedding_dim, padding_idx, **arguments)
        self.mode, self.include_last_offset = mode, include_last_offset

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    def forward(
        self, input: torch.Tensor, offsets: torch.Tensor | None = None, per_sample_weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self.forward)(input, offsets, per_sample_weights)
        with self.table._checking_arguments():
            _check_not_traced()
            ids, offsets, weights = self._bags(input, offsets, per_sample_weights)
        if self.mode == "max" or (weights is not None and weights.requires_grad):
            return self._placed(self._pool_in_pytorch(ids, offsets, weights), input)
        bags = ids.shape[:-1] if offsets is None else offsets.shape
        return self._placed(self._look_up(ids, bags, offsets, self.mode, weights), input)

    def _bags(self, ids: Any, offsets: Any, weights: Any) -> tuple[Any, Any, Any]:
        """Brings each of PyTorch's forms to a table's."""
        ids = _on_host(ids, "input")
        offsets = None if offsets is None else _on_host(offsets, "offsets")
        weights = None if weights is None else _on_host(weights, "per_sample_weights")
        if weights is not None and self.mode != "sum":
            raise MXNetValueError(f'per_sample_weights need mode "sum", but it is {self.mode!r}')
        if ids.is_nested:
            ids, weights = ids.contiguous(), None if weights is None else weights.contiguous()
            ids, offsets, weights = ids.values(), ids.offsets(), None if weights is None else weights.values()
        elif ids.dim() != (2 if offsets is None else 1):
            raise MXNetValueError(f"input has shape {tuple(ids.shape)}; give one axis with offsets, or two without")
        elif offsets is None or not self.include_last_offset:
            return ids, offsets, weights
        if offsets.dim() != 1 or not len(offsets) or not 0 <= (end := operator.index(offsets[-1])) <= len(ids):
            raise MXNetValueError(f"offsets must be a list that ends with the number of ids, which is {len(ids)}")
        return ids[:end], offsets[:-1], None if weights is None else weights[:end]

    def _pool_in_pytorch(self, ids: torch.Tensor, offsets: Any, weights: Any) -> torch.Tensor:
        """For a maximum, and for weights that need a gradient. The backward pass of both needs each id's row."""
        rows = self._look_up(ids.flatten(), [ids.numel()])
        positions = torch.arange(len(rows), device="cpu").view(ids.shape)
        if self.padding_idx is not None:
            positions = positions.masked_fill(ids == self.padding_idx, len(rows))
        return torch.nn.functional.embedding_bag(
            positions,
            torch.cat([rows, rows.new_zeros(1, self.embedding_dim)]),
            offsets,
            mode=self.mode,
            per_sample_weights=None if weights is None else weights.float(),
            padding_idx=len(rows),
        )
