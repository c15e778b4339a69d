"""Stands in for JAX, which works on one stream of its own and exports only unversioned capsules. See simulated.py."""

from types import SimpleNamespace

import numpy as np
import simulated

_STREAM = simulated.new_stream()


class Array(simulated.Tensor):
    is_ready = False

    @staticmethod
    def stream():
        return _STREAM

    def __add__(self, value):
        return Array.full(self.shape, value).__iadd__(self)

    def __array__(self, dtype=None, copy=None):
        return np.array(self.tolist(), "float32")

    def block_until_ready(self):
        simulated.synchronize(_STREAM)
        self.is_ready = True
        return self

    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        if stream is not None:
            simulated.order(stream, _STREAM)
        elif not self.is_ready:
            self.block_until_ready()
        return self.capsule()


numpy = SimpleNamespace(full=Array.full, from_dlpack=lambda array: Array.of_capsule(array.__dlpack__(stream=_STREAM)))
