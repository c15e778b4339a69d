"""A lock for calls on a file that threads share, and that a signal handler or a fork may interrupt."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from mxbridge.errors import MXNetError

_Result = TypeVar("_Result")


class CallLock:
    """Runs one call at a time. `subject` names the file in errors, and `fork_error` is the error in a forked child."""

    # On the class, because a file may be closed after the module's globals are gone.
    _getpid = staticmethod(os.getpid)

    def __init__(self, subject: str, fork_error: str) -> None:
        self._subject, self._fork_error, self._process = subject, fork_error, os.getpid()
        # The lock is reentrant so that a signal handler on the holder's thread gets an error and not a deadlock.
        self._lock, self._is_in_call = threading.RLock(), False

    def run(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        if self._getpid() != self._process:
            raise MXNetError(self._fork_error)
        with self._lock:
            if self._is_in_call:
                raise MXNetError(f"{self._subject} is in use by a call that this one has interrupted")
            try:
                self._is_in_call = True
                return function(*arguments)
            finally:
                self._is_in_call = False

    def run_after_other_threads(self, function: Callable[[], None]) -> None:
        """As `run`, but also works in a signal handler, and in a forked child, which has no thread to wait for."""
        if self._getpid() != self._process:
            return function()
        with self._lock:
            return function()
