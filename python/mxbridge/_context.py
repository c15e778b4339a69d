"""Contexts, which name the device that an array is on."""

from __future__ import annotations

from contextvars import ContextVar

from mxbridge._constants import MXDeviceType_Cpu, MXDeviceType_CpuPinned, MXDeviceType_CpuShared, MXDeviceType_Gpu
from mxbridge.errors import MXNetTypeError, MXNetValueError

_TYPE_IDS = {
    "cpu": MXDeviceType_Cpu,
    "gpu": MXDeviceType_Gpu,
    "cpu_pinned": MXDeviceType_CpuPinned,
    "cpu_shared": MXDeviceType_CpuShared,
}
_TYPE_NAMES = {number: name for name, number in _TYPE_IDS.items()}


class Context:
    """A device. In a `with` block it is the default for new arrays."""

    __slots__ = ("_pair",)

    def __init__(self, device_type: str | int, device_id: int = 0) -> None:
        type_id = _TYPE_IDS.get(device_type) if isinstance(device_type, str) else device_type
        if type_id is None or type_id not in _TYPE_NAMES:
            raise MXNetValueError(f"device_type is {device_type!r}; use one of {', '.join(_TYPE_IDS)}")
        if not hasattr(device_id, "__index__") or not 0 <= device_id < 2**31:
            raise MXNetValueError(f"device_id is {device_id!r}; device ids are integers from 0")
        self._pair = (type_id, int(device_id))
        if type_id == MXDeviceType_CpuShared:
            # This import makes `multiprocessing` pass shared arrays without a copy.
            import mxbridge._shared_pickling  # noqa: F401

    @property
    def device_type(self) -> str:
        return _TYPE_NAMES[self._pair[0]]

    @property
    def device_typeid(self) -> int:
        """The C ABI's `dev_type`."""
        return self._pair[0]

    @property
    def device_id(self) -> int:
        return self._pair[1]

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __eq__(self, other: object) -> bool:
        return self._pair == other._pair if isinstance(other, Context) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._pair)

    def __enter__(self) -> Context:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])


def cpu(device_id: int = 0) -> Context:
    """Host memory. The id is only a label."""
    return Context("cpu", device_id)


def gpu(device_id: int = 0) -> Context:
    """The memory of a CUDA device."""
    return Context("gpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Page-locked host memory, which a GPU can copy without the host's help."""
    return Context("cpu_pinned", device_id)


_entered: ContextVar[tuple[Context, ...]] = ContextVar("mxbridge_contexts", default=())
_DEFAULT = cpu()


def current_context() -> Context:
    """The context of the innermost `with` block on this thread or task, or else `cpu(0)`."""
    entered = _entered.get()
    return entered[-1] if entered else _DEFAULT


def or_current(ctx: Context | None) -> Context:
    if ctx is not None and not isinstance(ctx, Context):
        raise MXNetTypeError(f"{ctx!r} is not a context; use cpu(), gpu(id) or cpu_pinned()")
    return ctx or current_context()


def describe(ctx: Context | None) -> tuple[int, int]:
    """The device type and id of a `ctx` argument, for the extension."""
    return or_current(ctx)._pair
