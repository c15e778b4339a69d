"""The exceptions. Each is an `MXNetError`, and also the built-in that Python would raise."""

from mxbridge import _constants


class MXNetError(RuntimeError):
    """A call failed. A device fault, a failed engine function and a deadlock have no narrower class."""


class MXNetValueError(MXNetError, ValueError):
    """An argument, a handle or a file's content is wrong."""


class MXNetOverflowError(MXNetValueError, OverflowError):
    """A number lies outside the integer dtype that it would have to take."""


class MXNetIndexError(MXNetError, IndexError):
    """An index, range or axis is out of bounds."""


class MXNetTypeError(MXNetError, TypeError):
    """A dtype, a storage type or an argument's type is wrong."""


class MXNetKeyError(MXNetError, KeyError):
    """A key or name is unknown."""

    # KeyError would print the message in quotes.
    __str__ = Exception.__str__


class MXNetMemoryError(MXNetError, MemoryError):
    """Memory could not be allocated."""


class MXNetBufferError(MXNetError, BufferError):
    """Memory cannot be shared or written as asked."""


class CopyRequiredError(MXNetBufferError, MXNetValueError):
    """A copy was forbidden, and only a copy would do. The array API names both built-ins for this."""


class MXNetNotImplementedError(MXNetError, NotImplementedError):
    """mxbridge does not support the request."""


class MXNetOSError(MXNetError, OSError):
    """The operating system refused a request."""


class MXNetFileNotFoundError(MXNetOSError, FileNotFoundError):
    """A file or directory does not exist."""


_BY_KIND: dict[int, type[MXNetError]] = {
    _constants.MXErrorKind_Value: MXNetValueError,
    _constants.MXErrorKind_Handle: MXNetValueError,
    _constants.MXErrorKind_Format: MXNetValueError,
    _constants.MXErrorKind_Index: MXNetIndexError,
    _constants.MXErrorKind_Type: MXNetTypeError,
    _constants.MXErrorKind_Key: MXNetKeyError,
    _constants.MXErrorKind_Memory: MXNetMemoryError,
    _constants.MXErrorKind_Buffer: MXNetBufferError,
    _constants.MXErrorKind_Unsupported: MXNetNotImplementedError,
    _constants.MXErrorKind_System: MXNetOSError,
}


def _make_error(kind: int, detail: int, message: str) -> MXNetError:
    if detail == _constants.MXErrorDetail_FileNotFound:
        return MXNetFileNotFoundError(message)
    if detail == _constants.MXErrorDetail_Overflow:
        return MXNetOverflowError(message)
    return _BY_KIND.get(kind, MXNetError)(message)
