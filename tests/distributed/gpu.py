"""A rank whose values are on GPUs. Its odd-numbered peers keep theirs on the host."""

import mxbridge as mx
from distributed.meaning import TABLE, Pair
from distributed.rank import noise, run_checks, some_rows


def values(rank, step):
    context = mx.cpu() if rank % 2 else mx.gpu(0)
    values = [noise([rank, step, size], size) for size in (3, 40, 20_000)]
    values += [some_rows([rank, step], TABLE, 7 * ((rank + step) % 3))]
    values += [noise(step, TABLE) if (rank, step) == (1, 3) else some_rows(step, TABLE, 4)]
    return {key: value.as_in_context(context) for key, value in enumerate(values)}


def check_gpu_values_are_staged(store):
    for pair in Pair(store), Pair(mx.kv.create("dist_device_sync")):
        pair.init(lambda rank: values(rank, 1))
        for step in range(2, 5):
            pair.push(lambda rank, step=step: values(rank, step))


def check_sums_and_tables_take_gpu_arrays(store):
    context, table = mx.cpu() if store.rank % 2 else mx.gpu(0), mx.Table(2, sharded=True, init_std=0, learning_rate=-1)
    rows, lookup = table.forward(mx.array([5, 6], context, "int64"))
    table.update(lookup, rows + 1)
    store.allreduce(rows := table.lookup(mx.array([5], context, "int64")))
    assert rows.context == context and rows.tolist() == [[store.num_workers**2] * 2]


if __name__ == "__main__":
    run_checks(globals())
