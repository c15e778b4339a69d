"""Calls of every operator of `mx.nd`, each with the result that NumPy gives."""

import numpy as np
from ops.array_cases import creation, indexing, lines, products, rearrangements, reductions, shapes
from ops.cases import FLOATS, NUMERIC, RNG
from ops.client import DTYPES
from ops.elementwise_cases import arithmetic
from ops.optimizer_cases import optimizers

FAMILIES = {
    creation: DTYPES,
    shapes: DTYPES,
    indexing: DTYPES,
    rearrangements: DTYPES,
    arithmetic: NUMERIC,
    reductions: NUMERIC,
    lines: NUMERIC,
    products: NUMERIC,
    optimizers: FLOATS,
}


def seeded(family, dtype):
    """Each group starts from one seed, so that a new case changes no other group's values."""
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state
    return list(family(dtype))


CASES = {f"{family.__name__}-{dtype}": seeded(family, dtype) for family, dtypes in FAMILIES.items() for dtype in dtypes}
