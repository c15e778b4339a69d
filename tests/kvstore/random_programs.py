"""Seeded programs of pushes and pulls. Each result is checked against a model in NumPy as it is made."""

import numpy as np
from kvstore.client import Store, densified, row_sparse, stored_rows
from ops.client import CPU

MXNET_DTYPES = ["float32", "float64", "float16", "int32", "int64", "uint8"]


class Program:
    """With `is_mxnet`, it keeps to what MXNet survives."""

    def __init__(self, library, seed, kind="local", contexts=((CPU, 0), (CPU, 1)), *, is_mxnet=False):
        self.library, self.contexts, self.is_mxnet = library, contexts, is_mxnet
        self.rng, self.store = np.random.default_rng(seed), Store(library, kind)
        self.accumulates = seed % 2 == 1
        self.tables, self.rows, self.is_sparse, self.most_values = {}, {}, {}, {}
        dtypes = MXNET_DTYPES + ["int8", "bool"] * (not is_mxnet and not self.accumulates)
        for key in (7, -2, 40):
            shape = (self.pick([1, 6, 70, 1500]), *self.pick([(), (1,), (2,), (3, 2), (37,)]))
            self.tables[key] = np.zeros(shape, self.pick(dtypes))
            self.is_sparse[key] = self.rng.random() < 0.7
            value, self.tables[key], self.rows[key] = self.value(key, self.is_sparse[key])
            self.store.init([(key, value)])
        if self.accumulates:
            self.store.accumulate()

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def some_keys(self, keys):
        return [self.pick(keys) for _ in range(self.rng.integers(1, 5))] if keys else []

    def value(self, key, is_sparse):
        """An array, its elements, and its stored rows or None."""
        like, context = self.tables[key], self.pick(self.contexts)
        table = self.rng.integers(0, 5, like.shape).astype(like.dtype)
        if not is_sparse:
            return self.library.array(table, context), table, None
        is_stored = self.rng.random(len(table)) < self.pick([0, 0.01, 0.3, 0.9, 1])
        table[~is_stored] = 0
        rows = np.flatnonzero(is_stored)
        return row_sparse(self.library, like.shape, like.dtype, rows, table[rows], context), table, set(rows)

    def push(self):
        keys = []
        for key in dict.fromkeys(self.some_keys(list(self.tables))):
            count = self.pick([1, 1, 2, 3, 6] + [35] * (not self.is_mxnet and len(self.tables[key]) < 99))
            keys += [key] * (self.most_values.setdefault(key, count) if self.is_mxnet else count)
        keys = self.rng.permutation(keys).tolist()
        may_differ = not self.is_mxnet and not self.accumulates and self.rng.random() < 0.2
        values = [self.value(key, self.pick([True, False]) if may_differ else self.is_sparse[key]) for key in keys]
        self.store.push([(key, value[0]) for key, value in zip(keys, values, strict=True)])
        for key in set(keys):
            terms = [value[1:] for other, value in zip(keys, values, strict=True) if other == key]
            tables, rows = zip(*terms, *[(self.tables[key], self.rows[key])] * self.accumulates, strict=True)
            self.tables[key] = np.sum(tables, 0, dtype=tables[0].dtype)
            self.is_sparse[key] = None not in rows
            self.rows[key] = set().union(*rows) if self.is_sparse[key] else None

    def output(self, key):
        may_be_dense = not self.is_mxnet or self.tables[key].dtype == "float32"
        return self.value(key, self.is_sparse[key] and self.pick([True, not may_be_dense]))

    def pull(self):
        keys = self.some_keys(list(self.tables))
        outputs = [self.output(key) for key in keys]
        self.store.pull([(key, output[0]) for key, output in zip(keys, outputs, strict=True)])
        for key, (output, _, rows) in zip(keys, outputs, strict=True):
            np.testing.assert_array_equal(densified(output), self.tables[key], strict=True)
            assert rows is None or stored_rows(output) == sorted(self.rows[key])

    def row_ids(self, key):
        rows = len(self.tables[key])
        ids = self.rng.integers(0, rows, self.pick([(1,), (3,), (2, 5), (2 * rows,)]))
        # Ids that count from 0, wholly or at first, take short cuts.
        ids = self.pick([ids, ids, np.arange(rows), np.append(np.arange(rows // 2), ids)])
        return ids.astype(self.pick(["int64", "float32", "int32", "float64"]))

    def pull_rows(self):
        keys = self.some_keys([key for key in self.tables if self.is_sparse[key]])
        if not keys:
            return
        outputs, ids = [self.value(key, True)[0] for key in keys], [self.row_ids(key) for key in keys]
        arrays = [self.library.array(each, self.pick(self.contexts)) for each in ids]
        self.store.pull_rows(list(zip(keys, outputs, strict=True)), arrays)
        for key, output, wanted in zip(keys, outputs, ids, strict=True):
            wanted, expected = np.unique(wanted).astype(int), np.zeros_like(self.tables[key])
            expected[wanted] = self.tables[key][wanted]
            np.testing.assert_array_equal(densified(output), expected, strict=True)
            assert stored_rows(output) == (wanted.tolist() if self.rows[key] else [])

    def run(self, steps=12):
        for _ in range(steps):
            self.pick([self.push, self.push, self.pull, self.pull_rows])()
        if self.is_mxnet:
            # MXNet's queued sums read their store, even once it is freed.
            self.library.call("MXNDArrayWaitAll")
