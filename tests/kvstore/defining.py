"""Two devices push ones to a row-sparse table, and several pull back only the rows that they ask for."""

import mxbridge as mx
import numpy as np

KEYS = ["a", "b"]


def check_rows_pulled(kind, pushers, output_groups, shape=(40, 4)):
    rng, store = np.random.default_rng(0), mx.kv.create(kind)
    store.init(KEYS, [mx.sparse.zeros("row_sparse", shape) for _ in KEYS])
    store.push(KEYS, [[mx.ones(shape, ctx).tostype("row_sparse") for ctx in pushers] for _ in KEYS])

    for contexts in output_groups:
        ids = rng.integers(0, shape[0], (len(contexts), min(shape[0], 5000)))
        whole = mx.array(ids, contexts[0], "float32")
        cases = [
            ([mx.array(row, ctx) for row, ctx in zip(ids, contexts, strict=True)], ids),
            (whole[0], [ids[0]] * len(contexts)),
            ([whole[i] for i in range(len(contexts))], ids),
        ]
        for key, (row_ids, wanted) in zip([*KEYS, KEYS[0]], cases, strict=True):
            outputs = [mx.sparse.zeros("row_sparse", shape, ctx) for ctx in contexts]
            store.row_sparse_pull(key, outputs, row_ids=row_ids)
            for output, ctx, rows in zip(outputs, contexts, wanted, strict=True):
                expected = np.zeros(shape, "float32")
                expected[rows] = 2
                assert output.context == ctx and len(set(rows)) < len(rows)
                assert np.array_equal(output.asnumpy(), expected)
