"""The exceptions. Each is an `MXNetError`, and also the built-in that Python would raise."""

import errno
import os


class MXNetError(RuntimeError):
    """A call failed. A device fault, a failed engine function and a deadlock have no narrower class."""


class MXNetValueError(MXNetError, ValueError):
    """An argument, a handle or a file's content is wrong."""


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
    """mxbridge does not do this."""


class MXNetOSError(MXNetError, OSError):
    """The operating system refused a request."""


class MXNetFileNotFoundError(MXNetOSError, FileNotFoundError):
    """A file or directory does not exist."""


# By MXErrorKind.
_CLASSES: dict[int, type[MXNetError]] = {
    1: MXNetValueError,
    2: MXNetValueError,
    3: MXNetIndexError,
    4: MXNetTypeError,
    5: MXNetKeyError,
    6: MXNetMemoryError,
    7: MXNetBufferError,
    8: MXNetNotImplementedError,
    10: MXNetOSError,
    11: MXNetValueError,
}


def _from_library(kind: int, message: str) -> MXNetError:
    error_class = _CLASSES.get(kind, MXNetError)
    if error_class is MXNetOSError and os.strerror(errno.ENOENT) in message:
        error_class = MXNetFileNotFoundError
    return error_class(message)
