"""Checks that need a driver, each run in a process of its own as `python -m tables.gpu_checks <name>`."""

import sys

import mxbridge as mx
import numpy as np
from tables.model import contents


def a_table_takes_its_arrays_on_a_device():
    def trained(context):
        random, table, results = np.random.default_rng(0), mx.Table(5, optimizer="adam"), []
        for dtype in ("float32", "float16"):
            ids, offsets = (mx.array(it, context, "int64") for it in (random.integers(9, size=12), [0, 5, 5]))
            weights, gradient = (mx.array(random.random(shape), context, dtype) for shape in (12, (5, 3)))
            # Each operand is the result of work that may still be running.
            result, lookup = table.forward(ids * 3, offsets, pooling="sum", weights=weights * 2)
            table.update(lookup, (gradient * 2).T)
            table.set_rows(offsets + 100, result)
            table.lookup(offsets, out=gradient.T)
            assert result.context == context
            results += [result.tolist(), gradient.tolist()]
        return results, contents(table)

    assert trained(mx.gpu(0)) == trained(mx.cpu())


# The GPU kit runs these on hardware.
ON_ANY_DRIVER = [a_table_takes_its_arrays_on_a_device]

if __name__ == "__main__":
    globals()[sys.argv[1]]()
