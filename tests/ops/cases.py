"""What a test case of an operator is made of. all_cases.py collects them."""

from dataclasses import dataclass, field

import numpy as np
from ops.client import DTYPES

NUMERIC = [dtype for dtype in DTYPES if dtype != np.bool]
FLOATS = [dtype for dtype in NUMERIC if dtype.kind not in "iu"]
RNG = np.random.default_rng(0)


@dataclass
class Case:
    name: str
    inputs: list
    expected: np.ndarray
    params: dict = field(default_factory=dict)
    # What the inputs after the second hold afterwards, where the operator updates them.
    states: list = field(default_factory=list)
    # By how many roundings a result may differ from NumPy's.
    rounded: int = 0

    def __str__(self):
        return f"{self.name}({', '.join(f'{x.dtype}{list(x.shape)}' for x in self.inputs)}, {self.params})"

    def check(self, result, inputs):
        for actual, expected in [(result, self.expected), *zip(inputs[2:], self.states, strict=False)]:
            assert_same(actual.numpy(), expected, self.rounded, str(self))


def assert_same(actual, expected, roundings=0, about=""):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), about
    if expected.dtype not in FLOATS:
        np.testing.assert_array_equal(actual, expected, err_msg=about)
    else:
        error = roundings * {"float64": 1e-13, "float32": 1e-6, "float16": 2e-3, "bfloat16": 2e-2}[actual.dtype.name]
        np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), error, error, err_msg=about)


def sample(dtype, *shape, positive=False):
    """Small values that are never 0, so that every function is defined on them. Floats are quarters."""
    values = RNG.integers(1, 12, shape)
    if not positive and np.dtype(dtype).kind != "u":
        values = values * RNG.choice([-1, 1], shape)
    if dtype in FLOATS:
        values = values / 4
    return np.asarray(values > 0 if dtype == np.bool else values).astype(dtype)


def scrambled(values):
    """A copy that is unaligned, column-major, stepped, and reversed on its first axis."""
    shape = [2 * extent for extent in reversed(values.shape)]
    memory = np.zeros(1 + values.itemsize * int(np.prod(shape)), "u1")
    view = memory[1:].view(values.dtype).reshape(shape).T
    view = view[(*(slice(None, None, 2 if axis else -2) for axis in range(values.ndim)), ...)]
    view[...] = values
    return view
